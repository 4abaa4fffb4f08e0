"""Reads a document from stdin and writes its `Document` to stdout, as a pickle.

This runs as a child process with memory and CPU limits: a few compressed bytes can keep a parser busy without bound,
and PDFium is not thread-safe.
"""

import pickle
import resource
import sys
from contextlib import suppress

from duologue.files.blocks import ENCRYPTED, MALFORMED, TOO_LARGE, Document
from duologue.files.markup import parse_docx, parse_markdown

_MEMORY_BYTES = 2_000_000_000
_BASE_CPU_SECONDS, _MAX_CPU_SECONDS = 30, 300
_BYTES_PER_CPU_SECOND = 30_000
_PDFIUM_ENCRYPTION_CODES = (4, 5)  # FPDF_ERR_PASSWORD and FPDF_ERR_SECURITY


def _parse_document(suffix: str, content: bytes) -> Document:
    if suffix == ".pdf":
        from duologue.files.pdf import parse_pdf

        return parse_pdf(content)
    return parse_docx(content) if suffix == ".docx" else parse_markdown(content.decode())


def main() -> int:
    suffix, max_characters = sys.argv[1], int(sys.argv[2])
    content = sys.stdin.buffer.read()
    cpu_seconds = min(_BASE_CPU_SECONDS + len(content) // _BYTES_PER_CPU_SECOND, _MAX_CPU_SECONDS)
    limits = {resource.RLIMIT_CORE: 0, resource.RLIMIT_AS: _MEMORY_BYTES, resource.RLIMIT_CPU: cpu_seconds}
    for kind, limit in limits.items():
        with suppress(ValueError):  # the caller's own limit is lower, or the system has none
            resource.setrlimit(kind, (limit, limit))
    try:
        document = _parse_document(suffix, content)
    except MemoryError:
        return TOO_LARGE
    except Exception as error:  # mammoth raises whatever a missing part or attribute causes
        return ENCRYPTED if getattr(error, "err_code", None) in _PDFIUM_ENCRYPTION_CODES else MALFORMED
    if sum(len(block.text) for block in document.blocks) > max_characters:
        return TOO_LARGE
    pickle.dump(document, sys.stdout.buffer)
    return 0


if __name__ == "__main__":
    sys.exit(main())
