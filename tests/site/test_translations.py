import re
from html.parser import HTMLParser

from django.db.models.fields import BLANK_CHOICE_LABEL
from django.utils import translation

from scripts.translations import extract_messages, find_source_files, read_catalogue

# Names that are the same in both languages.
UNTRANSLATED = {"Duologue", "BLEU", "DISTINCT", "BERTScore", "JSON", "CSV", "Markdown", "LaTeX", "SVG", "Aa"}


def find_placeholders(text):
    return sorted(re.findall(r"%\(\w+\)s|\{\w+\}|</?\w+>", text))


def test_every_message_has_a_chinese_translation_with_the_same_placeholders():
    catalogue = {message.id: message for message in read_catalogue() if message.id}
    assert set(catalogue) == set(extract_messages()), "run scripts/translations.py"
    for key, message in catalogue.items():
        english, chinese = (key[1], message.string[0]) if message.pluralizable else (key, message.string)
        assert re.search("[一-鿿]", chinese) and find_placeholders(chinese) == find_placeholders(english), english


def test_the_blank_choice_is_chinese():
    with translation.override("zh-hans"):
        assert str(BLANK_CHOICE_LABEL) == "请选择"


def test_templates_contain_no_untranslated_text():
    for path in find_source_files("*.html"):
        visible_texts = []
        parser = HTMLParser()
        parser.handle_data = visible_texts.append
        parser.handle_starttag = lambda tag, attributes, visible_texts=visible_texts: visible_texts.extend(
            value for name, value in attributes if name in ("title", "placeholder", "aria-label", "data-confirm")
        )
        source = path.read_text(encoding="utf-8")
        parser.feed(
            re.sub(
                r"\{% blocktranslate.*?endblocktranslate %\}|\{% block body_class.*?endblock %\}|\{%.*?%\}|\{\{.*?\}\}",
                "",
                source,
                flags=re.S,
            )
        )
        parser.close()
        assert set(re.findall(r"[A-Za-z]{2,}", " ".join(visible_texts))) <= UNTRANSLATED, path
