"""The columns of the native format, for Parquet files and dataset cards."""

from collections.abc import Mapping
from typing import Any, cast

type Schema = str | list[Schema] | dict[str, Schema]  # a type's name, a list of one item, or a struct


def _build_string_struct(*names: str) -> dict[str, Schema]:
    return dict.fromkeys(names, "string")


_PROTOCOL_SCHEMA: Schema = {
    **_build_string_struct("template", "scenario"),
    "speakers": [
        _build_string_struct("role", "instructions", "article_visibility", "filled_by", "model", "prompt")
        | {"rules": ["string"], "must_cite": "bool", "sees_goal": "bool", "candidate_count": "int64"}
    ],
    "max_turns": "int64",
    "min_grounded_turns": "int64",
    "questionnaire": [_build_string_struct("text", "kind", "speaker") | {"choices": ["string"], "points": "int64"}],
}


def build_schema(manifest: Mapping[str, Any]) -> dict[str, Schema]:
    """Omits the columns that the release cannot have: only recent versions of `datasets` know the type `json`."""
    metadata: dict[str, Schema] = {"metadata": "json"} if manifest.get("metadata_keys") else {}
    utterance: dict[str, Schema] = {
        **_build_string_struct("speaker", "text"),
        "citations": [["int64"]],
        "citation_source": "string",
        "support_score": "float64",
        "conflicts": [_build_string_struct("utterance_value", "article_value")],
        **metadata,
    }
    schema: dict[str, Schema] = {
        "id": "string",
        "article": _build_string_struct("id", "title", "text", "url", "topic", "source_id", "licence") | metadata,
        "scenario": "string",
        "utterances": [utterance],
        **dict.fromkeys(("annotators", "teams"), _build_string_struct("A", "B")),
        **_build_string_struct("origin", "review_basis"),
        **metadata,
    }
    if manifest.get("documents"):
        cast(dict[str, Schema], schema["article"])["document_id"] = "string"
    if manifest.get("agreement"):
        utterance["labels"] = [_build_string_struct("reviewer", "label")]
        schema["ratings"] = [_build_string_struct("reviewer", "name") | {"grade": "int64"}]
    if "written_by" in manifest:
        utterance |= _build_string_struct("written_by", *["rejected_text"] * bool(manifest["preference_pairs"]))
    if manifest.get("protocols"):
        schema |= {"protocol": _PROTOCOL_SCHEMA, "goal": "string"}
        schema["answers"] = [_build_string_struct("speaker", "question", "kind", "value")]
    return schema


def convert_to_arrow(schema: Schema, json_as_string: bool = False) -> Any:
    """Arrow builds nested JSON columns only by a cast from strings."""
    import pyarrow as pa

    if isinstance(schema, str):
        return pa.type_for_alias(schema) if schema != "json" else pa.string() if json_as_string else pa.json_()
    if isinstance(schema, list):
        return pa.list_(convert_to_arrow(schema[0], json_as_string))
    return pa.struct({name: convert_to_arrow(item, json_as_string) for name, item in schema.items()})


def convert_to_features(schema: dict[str, Schema]) -> list[dict[str, Any]]:
    """The notation of `dataset_info.features` in a dataset card."""

    def convert_list_item(item: Schema) -> Any:
        if isinstance(item, list):
            return {"list": convert_list_item(item[0])}
        return convert_to_features(item) if isinstance(item, dict) else item

    def convert_field(item: Schema) -> dict[str, Any]:
        if isinstance(item, list):
            return convert_list_item(item)
        return {"struct": convert_to_features(item)} if isinstance(item, dict) else {"dtype": item}

    return [{"name": name, **convert_field(item)} for name, item in schema.items()]
