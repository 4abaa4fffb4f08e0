"""Updates the Chinese catalogue from the source code: `.venv/bin/python scripts/translations.py`.

New messages are added untranslated, and the tests fail until each has a translation.
"""

import io
from pathlib import Path

from babel.messages.catalog import Catalog
from babel.messages.extract import DEFAULT_KEYWORDS, extract
from babel.messages.pofile import read_po, write_po
from django.utils.translation.template import templatize

ROOT = Path(__file__).parent.parent
CATALOGUE_PATH = ROOT / "platform/duologue/site/locale/zh_Hans/LC_MESSAGES/django.po"

_KEYWORDS = DEFAULT_KEYWORDS | {"gettext_lazy": None, "gettext_noop": None}
# Django's own Chinese catalogue lacks these.
_DJANGO_MESSAGES = ["- Select an option -"]


def find_source_files(pattern):
    return sorted(
        path for package in ("platform", "corpus", "annotation", "modeling") for path in (ROOT / package).rglob(pattern)
    )


def extract_messages():
    messages = dict.fromkeys(_DJANGO_MESSAGES)
    for path in find_source_files("*.py") + find_source_files("*.html"):
        code = path.read_text(encoding="utf-8")
        if path.suffix == ".html":
            code = "\n".join(line.strip() for line in templatize(code).splitlines())
        for _line, message, _comments, _context in extract("python", io.BytesIO(code.encode()), _KEYWORDS):
            messages[message[:2] if isinstance(message, tuple) else message] = None
    return list(messages)


def read_catalogue():
    with CATALOGUE_PATH.open("rb") as file:
        return read_po(file)


def update_catalogue(additions=None):
    translations = {message.id: message.string for message in read_catalogue()} | (additions or {})
    catalogue = Catalog("zh_Hans", project="Duologue", header_comment="# Simplified Chinese.", fuzzy=False)
    for message in extract_messages():
        catalogue.add(message, translations.get(message) or ([""] if isinstance(message, tuple) else ""))
    header = 'msgid ""\nmsgstr ""\n"Language: zh_Hans\\n"\n"Plural-Forms: nplurals=1; plural=0;\\n"\n'
    with CATALOGUE_PATH.open("wb") as file:
        file.write(f'{header}"Content-Type: text/plain; charset=utf-8\\n"\n\n'.encode())
        write_po(file, catalogue, width=0, omit_header=True, sort_output=True)


if __name__ == "__main__":
    update_catalogue()
