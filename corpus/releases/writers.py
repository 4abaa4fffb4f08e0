"""The formats of a release. Each writer receives the native records in batches, split by split."""

from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import orjson
from django.utils import translation

from corpus.formats.base import assign_alternating_speakers
from corpus.releases.chat import ChatConverter
from corpus.releases.options import ChatOptions
from corpus.releases.records import Record
from corpus.releases.schema import build_schema, convert_to_arrow
from corpus.topics import FINANCE, Category, get_topic_display_name
from duologue.text.turns import HUMAN


def dump_lines(values: Iterable[Record]) -> bytes:
    return b"".join([orjson.dumps(value, option=orjson.OPT_APPEND_NEWLINE) for value in values])


class ReleaseWriter:
    """Duologue's native format, which every release has."""

    def __init__(self, directory: Path, manifest: Mapping[str, Any]) -> None:
        self.directory = directory
        directory.mkdir(exist_ok=True)

    def write(self, split: str, records: list[Record]) -> None:
        """Called at least once for each split."""
        self.append_lines(f"{split}.jsonl", records)

    def close(self) -> None:
        pass

    def append(self, name: str, content: bytes) -> None:
        with (self.directory / name).open("ab") as file:
            file.write(content)

    def append_lines(self, name: str, values: Iterable[Record]) -> None:
        self.append(name, dump_lines(values))


class ChatWriter(ReleaseWriter):
    """Messages for fine-tuning, and the `dataset_info.json` with which LLaMA-Factory reads them."""

    def __init__(self, directory: Path, manifest: Mapping[str, Any], converter: ChatConverter | None = None) -> None:
        super().__init__(directory, manifest)
        self._converter = converter or ChatConverter(manifest, ChatOptions())
        self._filled_splits: dict[str, None] = {}

    def write(self, split: str, records: list[Record]) -> None:
        if examples := [example for record in records for example in self._converter.convert(record)]:
            self._filled_splits[split] = None  # `datasets` refuses a file without rows
            self.append_lines(f"{split}.jsonl", examples)

    def close(self) -> None:
        tags = {f"{name}_tag": name for name in ("role", "content", "user", "assistant", "system")}
        layout = {"formatting": "sharegpt", "columns": {"messages": "messages"}, "tags": tags}
        datasets = {f"duologue_{split}": {"file_name": f"{split}.jsonl", **layout} for split in self._filled_splits}
        self.append("dataset_info.json", orjson.dumps(datasets, option=orjson.OPT_INDENT_2))


class PreferenceWriter(ReleaseWriter):
    def __init__(self, directory: Path, manifest: Mapping[str, Any]) -> None:
        super().__init__(directory, manifest)
        self._converter = ChatConverter(manifest, ChatOptions())

    def write(self, split: str, records: list[Record]) -> None:
        if rows := [row for record in records for row in self._converter.iter_preferences(record)]:
            self.append_lines(f"{split}.jsonl", rows)


def _encode_metadata(record: Record) -> Record:
    """Parquet holds an object without a fixed type as JSON text."""

    def encode(item: Record) -> Record:
        return item | {"metadata": orjson.dumps(item["metadata"]).decode()} if "metadata" in item else item

    return encode(record) | {
        "article": encode(record["article"]),
        "utterances": list(map(encode, record["utterances"])),
    }


class ParquetWriter(ReleaseWriter):
    def __init__(self, directory: Path, manifest: Mapping[str, Any]) -> None:
        import pyarrow as pa

        super().__init__(directory, manifest)
        self._split_writers: dict[str, Any] = {}
        columns = build_schema(manifest)
        self._schema = pa.schema(convert_to_arrow(columns))
        self._storage_schema = pa.schema(convert_to_arrow(columns, json_as_string=True))

    def write(self, split: str, records: list[Record]) -> None:
        import pyarrow as pa
        from pyarrow import parquet

        if records:  # `datasets` refuses a split without rows
            if split not in self._split_writers:
                self._split_writers[split] = parquet.ParquetWriter(self.directory / f"{split}.parquet", self._schema)
            rows = list(map(_encode_metadata, records)) if "metadata" in self._schema.names else records
            self._split_writers[split].write_table(pa.Table.from_pylist(rows, self._storage_schema).cast(self._schema))

    def close(self) -> None:
        for writer in self._split_writers.values():
            writer.close()


class NaturalConvWriter(ReleaseWriter):
    """The official layout. A scenario, citations, writers and speakers that do not alternate have additional keys."""

    _FIRST_NEW_ID = 100_000  # above the official document ids, which NaturalConv's articles keep

    def __init__(self, directory: Path, manifest: Mapping[str, Any]) -> None:
        super().__init__(directory, manifest)
        self._documents: dict[str, dict[str, str]] = {}
        self._dialogue_counts: Counter[str] = Counter()
        self._used_names: set[str] = set()
        own_topics = manifest.get("own_topics", {})
        with translation.override("zh-hans"):
            self._topic_labels = {
                topic: get_topic_display_name(topic, own_topics) for topic in [*Category.values, FINANCE, *own_topics]
            }

    def write(self, split: str, records: list[Record]) -> None:
        separator = b",\n" if self._used_names else b"[\n"
        dialogues = list(map(self._convert_record, records))
        self.append("dialog_release.json", separator + b",\n".join(map(orjson.dumps, dialogues)) if dialogues else b"")
        self.append(f"{split}.txt", "".join(f"{dialogue['dialog_id']}\n" for dialogue in dialogues).encode())

    def close(self) -> None:
        self.append("dialog_release.json", b"\n]\n")
        self.append(
            "document_url_release.json", orjson.dumps(list(self._documents.values()), option=orjson.OPT_INDENT_2)
        )

    def _convert_record(self, record: Record) -> dict[str, Any]:
        document_id = self._register_document(record["article"])
        name = record["id"]
        utterances = record["utterances"]
        while name in self._used_names or not (
            name.startswith(f"{document_id}_") and name.partition("_")[2].isdecimal()
        ):
            name = f"{document_id}_{self._dialogue_counts[document_id]}"
            self._dialogue_counts[document_id] += 1
        self._used_names.add(name)
        content = [utterance["text"] for utterance in utterances]
        dialogue = {"dialog_id": name, "document_id": int(document_id), "content": content}
        speakers = [utterance["speaker"] for utterance in utterances]
        if speakers != [utterance["speaker"] for utterance in assign_alternating_speakers(content)]:
            dialogue["speakers"] = speakers
        for key in ("citations", "citation_source") if utterances and "citations" in utterances[0] else ():
            dialogue[key] = [utterance[key] for utterance in utterances]
        if any(utterance.get("written_by", HUMAN) != HUMAN for utterance in utterances):
            dialogue["written_by"] = [utterance["written_by"] for utterance in utterances]
        return dialogue | ({"scenario": record["scenario"]} if record["scenario"] else {})

    def _register_document(self, article: dict[str, str]) -> str:
        article_id = article["id"]
        if article_id not in self._documents:
            is_official = (
                article_id.isascii()
                and article_id.isdigit()
                and len(article_id) < 6
                and str(int(article_id)) == article_id
            )
            document_id = article_id if is_official else str(self._FIRST_NEW_ID + len(self._documents))
            topic = self._topic_labels.get(article["topic"], article["topic"])
            self._documents[article_id] = {"document_id": document_id, "topic": topic, "url": article["url"]}
            if article["text"]:
                self.append(f"{document_id}.json", orjson.dumps({"title": article["title"], "text": article["text"]}))
        return self._documents[article_id]["document_id"]


EXTRA_WRITERS = {"naturalconv": NaturalConvWriter, "parquet": ParquetWriter, "chat": ChatWriter}
