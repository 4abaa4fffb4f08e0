"""Reads PDF, DOCX and Markdown into headings and paragraphs."""

import pickle
import subprocess
from typing import Any

from django.utils.translation import gettext as _

from duologue.errors import BadInput
from duologue.files import limits
from duologue.files.blocks import ENCRYPTED, TOO_LARGE, Document
from duologue.files.markup import parse_markdown
from duologue.files.sources import Source, get_unpacked_size
from duologue.processes import start_child

BINARY_DOCUMENT_SUFFIXES = (".pdf", ".docx")
MARKDOWN_SUFFIXES = (".md", ".markdown")

_MAX_IN_PROCESS_CHARACTERS = 100_000  # of Markdown; most files are smaller, and need no process with limits


def read_document(source: Source) -> Document:
    """`source` has one of BINARY_DOCUMENT_SUFFIXES."""
    if source.size > limits.MAX_DOCUMENT_BYTES:
        raise _build_size_error(source)
    max_bytes = limits.get_max_unpacked_bytes(source.stored_size)
    if source.suffix == ".docx" and get_unpacked_size(source) > max_bytes:
        message = _("%(name)s unpacks to more than %(limit)s MB, too much for its size.")
        raise BadInput(message % {"name": source.name, "limit": f"{max_bytes // limits.MEGABYTE:,}"})
    with source.open() as stream:
        content = stream.read()
    document = _parse_in_child(source, content)
    if source.suffix == ".pdf" and not document.blocks:
        message = _("%(name)s has no text layer: it is probably a scan. Run OCR on it, and import the result.")
        raise BadInput(message % {"name": source.name})
    return document


def read_markdown(source: Source, text: str) -> Document:
    """`text` is that of `source`, without its front matter."""
    return parse_markdown(text) if len(text) <= _MAX_IN_PROCESS_CHARACTERS else _parse_in_child(source, text.encode())


def _build_size_error(source: Source) -> BadInput:
    return BadInput(_("%(name)s is too large or complex to read. Import it in parts.") % {"name": source.name})


def _parse_in_child(source: Source, content: bytes) -> Document:
    pipes: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    arguments = source.suffix, str(limits.MAX_DOCUMENT_CHARACTERS)
    with start_child("duologue.files.document_process", *arguments, **pipes) as child:
        try:
            output = child.communicate(content)[0]
        finally:
            child.kill()
    if not child.returncode:
        return pickle.loads(output)
    if child.returncode == TOO_LARGE or child.returncode < 0:  # a limit ends the process with a signal
        raise _build_size_error(source)
    if child.returncode == ENCRYPTED:
        raise BadInput(_("%(name)s has a password. Save a copy without one.") % {"name": source.name})
    if source.suffix == ".docx":
        raise BadInput(_("%(name)s is not a whole DOCX file, or has a password.") % {"name": source.name})
    raise BadInput(_("%(name)s is damaged, or is not the kind of file that its name says.") % {"name": source.name})
