"""The errors that reading a damaged zip raises. Each compression method has a class of its own."""

import zlib
from contextlib import suppress
from zipfile import BadZipFile

ZIP_ERRORS: tuple[type[Exception], ...] = (BadZipFile, EOFError, NotImplementedError, zlib.error)

# A Python build can lack these modules, and zipfile then raises RuntimeError for their methods.
with suppress(ImportError):
    from lzma import LZMAError

    ZIP_ERRORS += (LZMAError,)
with suppress(ImportError):
    from compression.zstd import ZstdError

    ZIP_ERRORS += (ZstdError,)
