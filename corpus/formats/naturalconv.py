"""NaturalConv's official layout. Article texts are supplied separately, one file per article."""

from collections.abc import Iterator, Sequence
from typing import Any

from django.utils.translation import gettext as _

from corpus.formats.base import (
    CorpusArticle,
    CorpusDialogue,
    Format,
    assign_alternating_speakers,
    convert_items,
    parse_optional_text,
    parse_text,
    read_first_keys,
    require_list,
)
from corpus.formats.native import read_writers
from corpus.models import Split
from corpus.topics import get_label_category
from duologue.errors import BadInput
from duologue.files.sources import Source


def is_article_text(file: Source) -> bool:
    return file.suffix == ".json" and file.name.stem.isdigit()


def is_split_list(file: Source) -> bool:
    return file.suffix == ".txt" and file.name.stem in Split.values


def _read_corpus(files: Sequence[Source]) -> Iterator[CorpusDialogue | CorpusArticle]:
    articles: dict[str, CorpusArticle] = {}
    splits: dict[str, str] = {}

    def get_or_create_article(document_id: Any) -> CorpusArticle:
        source_id = parse_text(document_id)
        return articles.get(source_id) or articles.setdefault(source_id, CorpusArticle(source_id=source_id))

    def parse_metadata(record: Any) -> CorpusArticle:
        article = get_or_create_article(record["document_id"])
        label = parse_optional_text(record.get("topic"))
        article.topic = get_label_category(label) or label
        article.url = parse_optional_text(record.get("url"))
        return article

    def parse_page(page: Any) -> tuple[str, str]:
        return parse_optional_text(page.get("title")), parse_optional_text(page["text"])

    def parse_dialogue(record: Any) -> CorpusDialogue:
        name = parse_text(record["dialog_id"])
        article = get_or_create_article(record["document_id"])
        split = splits.get(name, article.split)
        if article.split not in ("", split):
            raise BadInput(_("Document %(id)s has dialogues in two splits.") % {"id": article.source_id})
        article.split = split
        utterances = assign_alternating_speakers(require_list(record["content"]))
        for utterance, speaker in zip(utterances, record.get("speakers") or (), strict=False):  # set by our releases
            utterance["speaker"] = parse_text(speaker)
        dialogue = CorpusDialogue(name, article, utterances, parse_optional_text(record.get("scenario")))
        writers = [{"written_by": writer} for writer in require_list(record.get("written_by") or [])]
        used_keys = ("dialog_id", "document_id", "content", "speakers", "scenario", "written_by")
        read_writers(dialogue.add_extras(record, used_keys, writers[: len(utterances)]))
        return dialogue

    dialogue_files = []
    for file in files:
        if is_split_list(file):
            splits |= dict.fromkeys(file.read_text().split(), file.name.stem)
        elif is_article_text(file):
            for title, body in convert_items(file, parse_page):
                article = get_or_create_article(file.name.stem)
                article.title = title
                article.text = body if body.strip() else ""
        elif "dialog_id" in read_first_keys(file):
            dialogue_files.append(file)
        else:
            list(convert_items(file, parse_metadata))
    for file in dialogue_files:
        yield from convert_items(file, parse_dialogue)
    yield from articles.values()


FORMAT = Format(
    "naturalconv",
    "NaturalConv (Wang et al. 2021)",
    "Tencent's licence for NaturalConv, which does not allow redistribution",
    "zh",
    frozenset({"document_id"}),
    _read_corpus,
)
