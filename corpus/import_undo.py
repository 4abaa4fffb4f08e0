"""Undoes an import: reverts its corrections, and removes the rows that it stored and nothing else uses."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import batched
from typing import Any

import numpy as np
from django.db.models import CASCADE, F, ManyToOneRel, Model, Q
from django.utils import timezone
from django.utils.translation import gettext as _
from django.utils.translation import gettext_noop
from pyroaring import BitMap

from corpus.articles.corrections import revert_correction
from corpus.articles.refilter import refilter_article_ids
from corpus.dialogues.states import adjust_slot_count
from corpus.models import Article, ArticleSettings, CitationSource, Dialogue, Import, Revision
from corpus.models.imports import KeepReason
from corpus.search.indexing import drop_segments
from duologue.accounts.audit import Action, record_audit_entry
from duologue.accounts.locks import lock_project
from duologue.accounts.models import User
from duologue.database import InArray
from duologue.errors import BadInput
from duologue.tracker import Tracker

_BATCH_SIZE = 200


type KeepReasons = dict[int, KeepReason]


def undo_import(*, record: Import, actor: User | None, tracker: Tracker) -> dict[str, Any]:
    """Repeating it removes what has become unused since."""
    if record.job and record.job.is_active:
        raise BadInput(_("This import is still running. Cancel it first."))
    with tracker.write_transaction():
        Import.objects.filter(pk=record.pk).update(undone_at=timezone.now())
    undo = _ImportUndo(record, tracker)
    undo.remove_rows("dialogues", undo.find_kept_dialogues, undo.delete_dialogues)
    undo.remove_rows("articles", undo.find_kept_articles, undo.delete_articles)
    if revised_count := (record.counts or {}).get("revised"):  # a revision is never removed
        undo.kept_counts["dialogues", KeepReason.REVIEWED] += revised_count
    reverted_ids = undo.revert_corrections()
    project = record.project
    duplicates = project.articles.filter(InArray("duplicate_of", undo.removed_digests), reason=Article.Reason.DUPLICATE)
    if affected_ids := [*duplicates.values_list("id", flat=True), *reverted_ids]:
        refilter_article_ids(ArticleSettings.get_for_project(project), affected_ids, tracker)
    counts = {"removed_count": undo.removed_counts.total(), "kept_count": undo.kept_counts.total()}
    counts |= {"reverted_count": len(reverted_ids)} if reverted_ids else {}
    with tracker.write_transaction():
        lock_project(project.pk)
        for corpus in project.imported_corpora.all():
            if (
                not project.dialogues.filter(corpus=corpus).exists()
                and not project.articles.filter(corpus=corpus).exists()
            ):
                corpus.delete()
        record_audit_entry(project.pk, actor, Action.UNDONE, record.name, **counts)
    return counts | {
        "kind": record.kind,
        "removed": {kind: undo.removed_counts[kind] for kind in ("dialogues", "articles")},
        "kept": [
            {"kind": kind, "reason": reason.value, "count": count} for (kind, reason), count in undo.kept_counts.items()
        ],
    }


def _find_referenced_ids(model: type[Model], ids: Sequence[int]) -> set[int]:
    """The `ids` that a row of any app refers to, other than rows that are deleted with them."""
    return {
        referenced_id
        for relation in model._meta.get_fields(include_hidden=True)
        if isinstance(relation, ManyToOneRel) and relation.on_delete is not CASCADE
        for referenced_id in relation.related_model._base_manager.filter(
            **{f"{relation.field.name}__in": ids}
        ).values_list(relation.field.name, flat=True)
    }


class _ImportUndo:
    def __init__(self, record: Import, tracker: Tracker) -> None:
        self._record = record
        self._project = record.project
        self._tracker = tracker
        self._released_revision_ids = BitMap()
        self._release_count = 0
        self.removed_counts: Counter[str] = Counter()
        self.kept_counts: Counter[tuple[str, KeepReason]] = Counter()
        self.removed_digests: list[int] = []

    def remove_rows(
        self, kind: str, find_kept: Callable[[Sequence[int]], KeepReasons], delete: Callable[[Sequence[int]], None]
    ) -> None:
        record = self._record
        field = f"created_{kind}"
        record.refresh_from_db()
        all_ids = record.get_ids(field)
        for batch_index, batch in enumerate(batched(all_ids, _BATCH_SIZE)):
            self._tracker.report(gettext_noop("Removing"), batch_index * _BATCH_SIZE, len(all_ids))
            with self._tracker.write_transaction():
                lock_project(self._project.pk)
                record.refresh_from_db(fields=[field])
                ids = BitMap(batch) & record.get_ids(field)  # another undo may be running
                transferred_ids = self._transfer_repeated_ids(kind, ids)
                kept = dict.fromkeys(transferred_ids, KeepReason.OTHER_IMPORT) | find_kept(list(ids))
                removed_ids = ids - BitMap(kept)
                if removed_ids and not self.removed_counts[kind]:
                    drop_segments(self._project.pk, kind, list(all_ids))
                delete(list(removed_ids))
                record.set_ids(field, record.get_ids(field) - removed_ids - transferred_ids)
                record.save(update_fields=[field])
            self.removed_counts[kind] += len(removed_ids)
            self.kept_counts.update((kind, reason) for reason in kept.values())

    def revert_corrections(self) -> list[int]:
        """Returns the ids of the articles."""
        corrections = self._record.corrections.order_by("-id")
        rows = list(corrections.values_list("id", "article"))

        def revert_row(row: tuple[int, int]) -> None:
            lock_project(self._project.pk)
            if correction := corrections.filter(pk=row[0]).first():  # another undo may be running
                revert_correction(correction)

        self._tracker.map_in_transactions(revert_row, rows)
        return list({article_id for _id, article_id in rows})

    def _transfer_repeated_ids(self, kind: str, ids: BitMap) -> BitMap:
        """Gives each row to the first other import that contains it, so that undoing that one removes the row."""
        transferred_ids = BitMap()
        for other in self._project.imports.filter(undone_at=None).exclude(**{f"repeated_{kind}": b""}).order_by("id"):
            if shared_ids := (ids - transferred_ids) & other.get_ids(f"repeated_{kind}"):
                other.set_ids(f"created_{kind}", other.get_ids(f"created_{kind}") | shared_ids)
                other.save(update_fields=[f"created_{kind}"])
                transferred_ids |= shared_ids
        return transferred_ids

    def find_kept_dialogues(self, ids: Sequence[int]) -> KeepReasons:
        releases = self._project.releases.order_by("number").values_list("revision_ids", flat=True)
        for blob in releases[self._release_count :]:
            self._released_revision_ids.update(np.frombuffer(blob, "<i8").tolist())
            self._release_count += 1
        dialogues = Dialogue.objects.filter(id__in=ids).values_list("id", flat=True)
        reviewed = dialogues.filter(
            Q(review_round__gt=1)
            | Q(batch__isnull=False)
            | Q(revisions__verdicts__isnull=False)
            | Q(citation_labels__labels__icontains=CitationSource.REVIEWER.value)
        )
        revisions = Revision.objects.filter(dialogue__in=ids).values_list("dialogue", "id")
        return {
            **dict.fromkeys(_find_referenced_ids(Dialogue, ids), KeepReason.IN_USE),
            **dict.fromkeys(reviewed, KeepReason.REVIEWED),
            **dict.fromkeys(dialogues.exclude(withdrawal=""), KeepReason.WITHDRAWN),
            **{row[0]: KeepReason.RELEASED for row in revisions if row[1] in self._released_revision_ids},
        }

    def delete_dialogues(self, ids: Sequence[int]) -> None:
        dialogues = Dialogue.objects.filter(id__in=ids)
        delivered = dialogues.filter(origin=Dialogue.Origin.DELIVERY)
        for article_id, count in Counter(delivered.values_list("article", flat=True)).items():
            adjust_slot_count(article_id, -count)
        dialogues.delete()

    def find_kept_articles(self, ids: Sequence[int]) -> KeepReasons:
        articles = Article.objects.filter(id__in=ids).values_list("id", flat=True)
        return {
            **dict.fromkeys(articles.filter(decided=True), KeepReason.DECIDED),
            **dict.fromkeys(articles.filter(reservation__isnull=False), KeepReason.RESERVED),
            **dict.fromkeys(_find_referenced_ids(Article, ids), KeepReason.IN_USE),
        }

    def delete_articles(self, ids: Sequence[int]) -> None:
        articles = Article.objects.filter(id__in=ids)
        self.removed_digests += articles.values_list("digest", flat=True)
        articles.only("id").delete()
        # A running import then reloads its index of duplicates.
        ArticleSettings.objects.filter(project=self._project).update(generation=F("generation") + 1)
