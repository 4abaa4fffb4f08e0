"""The corpus formats that can be imported. To add one, write its module and list it here."""

from collections.abc import Sequence

from django.utils.translation import gettext as _

from corpus.formats import cmu_dog, duconv, kdconv, native, naturalconv, topical_chat, wizard
from corpus.formats.base import Format, read_first_keys
from duologue.errors import BadInput
from duologue.files.json import is_json_file
from duologue.files.sources import Source

FORMATS = [module.FORMAT for module in (native, naturalconv, kdconv, duconv, cmu_dog, wizard, topical_chat)]

_MAX_FILES_PROBED = 50


def detect_corpus_format(files: Sequence[Source]) -> tuple[Format, list[Source]]:
    """Returns the format of `files` and its data files, which exclude READMEs and licences."""
    if release_sources := native.find_release_files(files):
        return native.FORMAT, release_sources
    data_files = [file for file in files if is_json_file(file)] if len(files) > 1 else list(files)
    non_article_files = [file for file in data_files if not naturalconv.is_article_text(file)]
    for file in (non_article_files + data_files)[:_MAX_FILES_PROBED]:
        keys = read_first_keys(file)
        detected_format = next((candidate for candidate in FORMATS if candidate.keys <= keys), None)
        if detected_format is naturalconv.FORMAT or (not non_article_files and "text" in keys):
            return naturalconv.FORMAT, data_files + list(filter(naturalconv.is_split_list, files))
        if detected_format:
            return detected_format, data_files
    raise BadInput(
        _(
            "These files are not Duologue's format, NaturalConv, KdConv, DuConv, CMU DoG, "
            "Wizard of Wikipedia or Topical-Chat."
        )
    )
