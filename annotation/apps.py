from functools import partial
from typing import Any

from django.apps import AppConfig
from django.db import transaction
from django.db.models.signals import post_save


def _recheck_sockets(instance: Any, **kwargs: Any) -> None:
    from duologue.bus import bus

    transaction.on_commit(partial(bus.publish, "access", getattr(instance, "user_id", instance.pk)))


def _describe_crowd(**kwargs: Any) -> dict[str, list[str]]:
    from annotation.crowd.personal_data import describe_consent_and_pay

    return describe_consent_and_pay(**kwargs)


def _describe_batches(**kwargs: Any) -> dict[str, list[str]]:
    from annotation.review.batches import describe_batches

    return describe_batches(**kwargs)


class AnnotationConfig(AppConfig):
    name = "annotation"

    def ready(self) -> None:
        from annotation.ledger import compute_costs
        from annotation.review.gold import get_open_gold_ids
        from annotation.review.queue import is_reviewed_by_batch
        from annotation.rooms.deadlines import close_article_rooms, close_dialogue_rooms
        from corpus.dialogues.waiting import batch_mode_requested
        from corpus.dialogues.withdrawal import articles_rejected, dialogues_withdrawn
        from corpus.filters import dialogues_requested
        from corpus.reports.dialogue_selection import datasheet_built, report_built

        articles_rejected.connect(close_article_rooms)
        dialogues_withdrawn.connect(close_dialogue_rooms)
        dialogues_requested.connect(get_open_gold_ids)
        report_built.connect(compute_costs)
        datasheet_built.connect(_describe_batches)
        datasheet_built.connect(_describe_crowd)
        batch_mode_requested.connect(is_reviewed_by_batch)
        # Sockets check their access every few seconds anyway; this makes a revocation immediate.
        post_save.connect(_recheck_sockets, sender="accounts.Membership")
        post_save.connect(_recheck_sockets, sender="accounts.User")
