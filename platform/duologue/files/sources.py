"""Flattens paths, directories and zips into a list of files, and decodes files to text."""

import codecs
import io
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path, PurePosixPath
from typing import IO

from django.utils.translation import gettext as _

from duologue.errors import BadInput
from duologue.files import limits
from duologue.files.zip_errors import ZIP_ERRORS
from duologue.option_names import format_option

ENCODING_CHOICES = [
    ("utf-8", "UTF-8"),
    ("gb18030", "GBK / GB18030"),
    ("big5hkscs", "Big5"),
    ("cp1252", "Windows-1252"),
    ("utf-16", "UTF-16"),
]
# The encodings of Chinese and English text. Without this list, a short GBK file can be detected as Cyrillic.
_DETECTED_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "gb18030", "big5hkscs"]
# Almost any bytes are valid Windows-1252, so a damaged file is detected as that too: it is never read on a guess.
# It remains a candidate, or English text with curly apostrophes would be detected as Big5.
_UNCERTAIN_ENCODING = "cp1252"
_SAMPLE_BYTES = 2_000_000
_ZIP_NAME_IS_UTF8 = 0x800
_ZIP_IS_ENCRYPTED = 0x1
_READ_ERRORS: tuple[type[Exception], ...] = (OSError, ValueError, RuntimeError, *ZIP_ERRORS)
_SYSTEM_FILE_NAMES = {"__macosx", "thumbs.db", "desktop.ini"}
_DOCUMENTATION_STEMS = {"readme", "license", "licence", "changelog", "说明", "使用说明"}


def detect_encoding(sample: bytes) -> str | None:
    import chardet

    encoding = chardet.detect(
        sample.replace(b"\0\0", b""),  # NUL padding would look binary. Removing pairs keeps UTF-16 aligned.
        include_encodings=[*_DETECTED_ENCODINGS, _UNCERTAIN_ENCODING],
        no_match_encoding=None,
        max_bytes=_SAMPLE_BYTES,
        compat_names=False,
    )["encoding"]
    return {_UNCERTAIN_ENCODING: None, "ascii": "utf-8"}.get(encoding or "", encoding)


def validate_encoding(name: str) -> str:
    try:
        b"abcd".decode(name, "surrogateescape")
        return codecs.lookup(name).name
    except (LookupError, ValueError) as error:
        raise BadInput(
            _("“%(name)s” is not a text encoding. Try utf-8, gbk, big5 or cp1252.") % {"name": name}
        ) from error


@dataclass(frozen=True)
class Source:
    name: PurePosixPath
    size: int
    opener: Callable[[], IO[bytes]]
    outer_directory: str = ""  # the parent directory's name, for a `name` without a directory
    chosen_encoding: str = ""
    packed_size: int | None = None  # in its zip

    @property
    def stored_size(self) -> int:
        return self.size if self.packed_size is None else self.packed_size

    @cached_property
    def encoding(self) -> str:
        with self.open() as stream:
            encoding = self.chosen_encoding or detect_encoding(stream.read(_SAMPLE_BYTES))
        if not encoding:
            message = _(
                "%(name)s is Windows-1252, has a damaged character, or is not text. "
                "Give its encoding (cp1252, utf-8, gbk …) with %(option)s."
            )
            raise BadInput(message % {"name": self.name, "option": format_option("--encoding", _("Encoding"))})
        return encoding

    @property
    def directory_name(self) -> str:
        return self.name.parent.name or self.outer_directory

    @property
    def suffix(self) -> str:
        return self.name.suffix.lower()

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        try:
            with self.opener() as stream:
                yield stream
        except _READ_ERRORS as error:
            raise BadInput(_("%(name)s cannot be read: %(cause)s.") % {"name": self.name, "cause": error}) from error

    @contextmanager
    def open_text(self, newline: str | None = None) -> Iterator[io.TextIOWrapper]:
        """Undecodable bytes become surrogates; see `has_undecodable_bytes`. `newline` is that of `open`."""
        encoding = "utf-8-sig" if self.encoding == "utf-8" else self.encoding
        with self.open() as stream:
            yield io.TextIOWrapper(stream, encoding, errors="surrogateescape", newline=newline)

    def read_text(self, newline: str | None = None) -> str:
        with self.open_text(newline) as stream:
            return stream.read()

    def iter_lines(self, stream: IO[str], max_length: int = limits.MAX_LINE_CHARACTERS) -> Iterator[str]:
        max_count = limits.get_max_line_count(self.stored_size)
        for number, line in enumerate(iter(partial(stream.readline, max_length + 1), ""), 1):
            if len(line) > max_length:
                message = _("Line %(number)s of %(name)s has more than %(limit)s characters.")
                raise BadInput(message % {"number": number, "name": self.name, "limit": f"{max_length:,}"})
            if number > max_count:
                raise BadInput(
                    _("%(name)s has more than %(limit)s lines.") % {"name": self.name, "limit": f"{max_count:,}"}
                )
            yield line


def apply_encoding(sources: Iterable[Source], encoding: str) -> list[Source]:
    """A blank `encoding` leaves it to be detected for each file."""
    chosen_encoding = encoding and validate_encoding(encoding)
    return [replace(source, chosen_encoding=chosen_encoding) for source in sources]


def get_used_encodings(files: Iterable[Source]) -> str | None:
    """Return the encodings of those `files` that have been read as text."""
    return ", ".join(sorted({file.encoding for file in files if "encoding" in vars(file)})) or None


def get_unpacked_size(source: Source) -> int:
    """The total size of the members of `source`, or 0 if it is not a zip, as XLSX and DOCX files are."""
    with source.open() as stream:
        entries = zipfile.ZipFile(stream).infolist() if zipfile.is_zipfile(stream) else []
    return sum(entry.file_size for entry in entries)


def has_undecodable_bytes(text: str) -> bool:
    try:
        text.encode("utf-16")
    except UnicodeEncodeError:
        return True
    return False


def build_memory_source(name: str, content: bytes) -> Source:
    return Source(PurePosixPath(name), len(content), partial(io.BytesIO, content))


def iter_path_sources(paths: Iterable[Path]) -> Iterator[Source]:
    for path in paths:
        if not path.exists():
            raise BadInput(_("%(name)s does not exist.") % {"name": path})
        root = path.resolve()
        files = sorted(root.rglob("*")) if root.is_dir() else [root]
        for file in files:
            if file.is_file() and not _is_system_file(file.relative_to(root).parts):
                name = file.relative_to(root.parent).as_posix().encode(errors="replace").decode()
                yield Source(PurePosixPath(name), file.stat().st_size, partial(_open_path, file), root.parent.name)


@contextmanager
def expand_archives(sources: Iterable[Source]) -> Iterator[list[Source]]:
    """Replace each zip in `sources` by its members, which are read from the archive and never extracted to disk."""
    with ExitStack() as stack:
        files: list[Source] = []
        for source in sources:
            files += _list_zip_members(source, stack) if source.suffix == ".zip" else [source]
            if len(files) > limits.MAX_FILES:
                raise BadInput(_("An import takes at most %(limit)s files.") % {"limit": f"{limits.MAX_FILES:,}"})
        if sum(file.size for file in files) > limits.MAX_BYTES:
            raise BadInput(
                _("An import takes at most %(limit)s GB, unpacked. Import it in parts.")
                % {"limit": limits.MAX_BYTES // limits.GIGABYTE}
            )
        if not files:
            raise BadInput(_("There is no file to read."))
        yield [file for file in files if not _is_documentation(file)] or files


def _is_documentation(file: Source) -> bool:
    return file.suffix in (".md", ".txt", ".rst", "") and file.name.name.lower().split(".")[0] in _DOCUMENTATION_STEMS


def _open_path(path: Path) -> IO[bytes]:
    return path.open("rb")


def _is_system_file(path_parts: Iterable[str]) -> bool:
    return any(part.startswith((".", "~$")) or part.lower() in _SYSTEM_FILE_NAMES for part in path_parts)


def _has_unicode_name(entry: zipfile.ZipInfo) -> bool:
    """True if the name is flagged as UTF-8, or zipfile has replaced it by the Unicode path field that WinRAR adds."""
    return bool(entry.flag_bits & _ZIP_NAME_IS_UTF8) or entry.filename != zipfile.ZipInfo(entry.orig_filename).filename


def _list_zip_members(source: Source, stack: ExitStack) -> list[Source]:
    try:
        archive = stack.enter_context(zipfile.ZipFile(stack.enter_context(source.opener())))
    except _READ_ERRORS as error:
        raise BadInput(_("%(name)s is not a whole zip file.") % {"name": source.name}) from error
    entries = [entry for entry in archive.infolist() if not entry.is_dir()]
    max_bytes = limits.get_max_unpacked_bytes(source.size)
    if sum(entry.file_size for entry in entries) > max_bytes:
        message = _("%(name)s is over %(limit)s MB unpacked, too much for its size. Unzip it and import its files.")
        raise BadInput(message % {"name": source.name, "limit": f"{max_bytes // limits.MEGABYTE:,}"})
    # Windows writes names in its own code page, which zipfile decodes as cp437.
    legacy_names = {entry: entry.filename.encode("cp437") for entry in entries if not _has_unicode_name(entry)}
    encoding = detect_encoding(b"\n".join(legacy_names.values())) or "cp437"
    members = []
    for entry in entries:
        decoded_name = legacy_names[entry].decode(encoding, "replace") if entry in legacy_names else entry.filename
        name = PurePosixPath(decoded_name.replace("\\", "/"))
        if name.is_absolute() or ".." in name.parts:
            raise BadInput(_("%(name)s holds a path that leads outside it.") % {"name": source.name})
        if entry.flag_bits & _ZIP_IS_ENCRYPTED:
            raise BadInput(_("%(name)s has a password. Zip it again without one.") % {"name": source.name})
        if not _is_system_file(name.parts):
            member = Source(source.name.with_suffix("") / name, entry.file_size, partial(archive.open, entry))
            packed_size = min(entry.compress_size, source.size)
            members.append(replace(member, chosen_encoding=source.chosen_encoding, packed_size=packed_size))
    return sorted(members, key=lambda member: member.name)
