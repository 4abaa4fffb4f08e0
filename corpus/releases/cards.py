"""README.md: the dataset card, with which Hugging Face's hub and `datasets` read a release."""

import re
from collections.abc import Collection, Mapping
from itertools import chain
from typing import Any, NamedTuple

import yaml
from django.utils.translation import gettext as _

from corpus.models import DatasetCard
from corpus.releases.datasheet import describe_licences, describe_writers
from corpus.releases.schema import build_schema, convert_to_features
from duologue.errors import BadInput

SECTION_TITLES = {
    "recruitment": "Recruitment",
    "pay": "Pay",
    "consent": "Consent",
    "intended_use": "Intended use",
    "limitations": "Limitations",
    "citation": "Citation",
}

_HUB_SPLITS = {"train": "train", "dev": "validation", "test": "test"}
# The hub refuses a card whose licence is not one of its identifiers.
_HUB_LICENCE = re.compile(r"mit|apache-2\.0|cc0-1\.0|cc-by(-nc)?(-sa)?-[34]\.0|cc-by(-nc)?-nd-4\.0|odc-by|odbl")
_FRONT_MATTER = re.compile(r"\s*---\n(.*?)\n---\n(.*)", re.S)


class Card(NamedTuple):
    header: dict[str, Any]
    body: str

    def render(self) -> bytes:
        return f"---\n{yaml.safe_dump(self.header, allow_unicode=True, sort_keys=False)}---\n{self.body}".encode()


def parse_card(content: bytes, name: str) -> Card:
    match = _FRONT_MATTER.match(content.decode("utf-8-sig", errors="replace").replace("\r\n", "\n"))
    try:
        card = Card(yaml.safe_load(match[1]) if match else {}, match[2] if match else "")
        merge_cards({"check": card})
    except (yaml.YAMLError, KeyError, TypeError, IndexError) as error:
        raise BadInput(f"{name} has no readable YAML header with `configs`. Restore the release's header.") from error
    return card


def _get_hub_licence(licence: str) -> str:
    identifier = "-".join(licence.lower().split())
    return identifier if _HUB_LICENCE.fullmatch(identifier) else "other" if licence else "unknown"


def build_card(manifest: Mapping[str, Any], file_names: Collection[str], sections: DatasetCard) -> Card:
    def build_config(name: str, prefix: str) -> dict[str, Any]:
        paths = {split: f"{prefix}{split}.jsonl" for split in _HUB_SPLITS if manifest["splits"][split]["dialogues"]}
        data_files = [
            {"split": _HUB_SPLITS[split], "path": path} for split, path in paths.items() if path in file_names
        ]
        return {"config_name": name, "data_files": data_files}

    configs = [build_config("default", ""), *(build_config(name, f"{name}/") for name in ("chat", "preference"))]
    header = {
        "language": [str(manifest["language"])],
        "license": _get_hub_licence(manifest["licence"]),
        "task_categories": ["text-generation"],
        "configs": [config for config in configs if config["data_files"]],
        "dataset_info": [{"config_name": "default", "features": convert_to_features(build_schema(manifest))}],
    }
    counts = ", ".join(f"{manifest['splits'][split]['dialogues']:,} in {name}" for split, name in _HUB_SPLITS.items())
    paragraphs = [
        "# Document-grounded dialogues",
        f"Dialogues: {counts}. `DATASHEET.md` has statistics, and describes collection and review.",
        *describe_writers(manifest),
        *(
            f"## {title}\n\n{text}"
            for name, title in SECTION_TITLES.items()
            if (text := getattr(sections, name).strip())
        ),
        "## Licence",
        *describe_licences(manifest),
    ]
    return Card(header, "\n" + "\n\n".join(paragraphs).replace("\r\n", "\n") + "\n")


def _collect_values(headers: list[dict[str, Any]], key: str) -> list[str]:
    """The hub takes one value or a list."""
    values = (header[key] if isinstance(header[key], list) else [header[key]] for header in headers)
    return list(dict.fromkeys(chain.from_iterable(values)))


def merge_cards(cards_by_directory: Mapping[str, Card]) -> Card:
    """The card of a repository with a release in each directory. The first is the default config."""
    configs, bodies = [], []
    infos: list[dict[str, Any]] = []
    for directory, card in cards_by_directory.items():

        def rename(item: dict[str, Any], directory: str = directory) -> dict[str, Any]:
            name = item["config_name"]
            return item | {"config_name": directory if name == "default" else f"{directory}-{name}"}

        for config in card.header["configs"]:
            data_files = [row | {"path": f"{directory}/{row['path']}"} for row in config["data_files"]]
            configs.append(rename(config) | {"data_files": data_files})
        infos += map(rename, card.header.get("dataset_info", []))
        bodies.append(card.body if len(cards_by_directory) == 1 else f"\n---\n\nConfig `{directory}`:\n{card.body}")
    configs[0]["default"] = True
    if len({config["config_name"] for config in configs}) < len(configs):
        raise BadInput(_("Two configs would have the same name. Give this release another one."))
    headers = [card.header for card in cards_by_directory.values()]
    licences = _collect_values(headers, "license")
    merged_fields = {
        "language": sorted(_collect_values(headers, "language")),
        "license": licences[0] if len(licences) == 1 else licences,
        "configs": configs,
        "dataset_info": infos,
    }
    return Card(headers[0] | merged_fields, "".join(bodies))
