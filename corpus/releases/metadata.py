"""Which metadata a release publishes. It may hold worker ids, so nothing goes in unless its key is selected."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any

from django.db.models import Q
from django.utils.translation import gettext as _

from corpus.dialogues.queries import filter_rare_revisions
from corpus.metadata import Metadata
from corpus.models import Article
from duologue.accounts.models import Project
from duologue.errors import BadInput
from duologue.text.personal_data import MASK, mask_personal_data

_SAMPLE_SIZE = 100


def mask_value(value: Any, masked_texts: Collection[str]) -> Any:
    if isinstance(value, dict):
        return {mask_value(key, masked_texts): mask_value(value[key], masked_texts) for key in sorted(value)}
    if isinstance(value, list):
        return [mask_value(item, masked_texts) for item in value]
    if isinstance(value, float) and not value.is_integer():
        return value
    text = str(value)
    masked = mask_personal_data(text)
    for masked_text in masked_texts:
        masked = masked.replace(masked_text, MASK)
    return value if masked == text else masked


class MetadataFilter:
    def __init__(self, keys: Iterable[str]) -> None:
        self.keys = sorted(set(keys))
        self._seen_keys: set[str] = set()

    def select(self, metadata: Metadata | None, masked_texts: Collection[str] = ()) -> dict[str, Metadata]:
        """Returns the `metadata` field of a record, or no field. `masked_texts` are those masked in its dialogue."""
        self._seen_keys.update(metadata or ())
        selected = {key: mask_value(metadata[key], masked_texts) for key in self.keys if metadata and key in metadata}
        return {"metadata": selected} if selected else {}

    def summarize(self) -> dict[str, list[str]]:
        """The manifest's fields, after all records. Raises `BadInput` for a selected key that none of them had."""
        if missing_keys := set(self.keys) - self._seen_keys:
            raise BadInput(_("Nothing in this release has the metadata key “%(key)s”.") % {"key": min(missing_keys)})
        omitted_keys = set(map(mask_personal_data, self._seen_keys - set(self.keys)))
        return {"metadata_keys": self.keys, "omitted_metadata_keys": sorted(omitted_keys)}


def _iter_sample(project: Project) -> Iterator[Metadata]:
    article_ids = project.articles.filter(metadata__isnull=False).values("id")  # from their partial index
    for order in ("id", "-id"):
        articles = Article.objects.filter(id__in=article_ids).order_by(order)
        yield from filter(None, articles.values_list("metadata", flat=True)[:_SAMPLE_SIZE])
        revisions = filter_rare_revisions(project, Q(metadata__isnull=False)).order_by(order)
        for metadata in filter(None, revisions.values_list("metadata", flat=True)[:_SAMPLE_SIZE]):
            yield from (metadata.get("dialogue", {}), *metadata.get("utterances", {}).values())


def suggest_metadata_keys(project: Project) -> list[str]:
    """The keys of the oldest and newest rows, and all that the latest release found."""
    manifest = project.releases.order_by("number").values_list("manifest", flat=True).last() or {}
    found_keys = {*manifest.get("metadata_keys", ()), *manifest.get("omitted_metadata_keys", ())}
    return sorted(found_keys.union(*_iter_sample(project)))
