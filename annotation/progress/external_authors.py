"""Statistics for the writers whom deliveries name by `author_id`."""

from typing import Any

from django.db.models import Count, Exists, OuterRef, Q

from corpus.models import Dialogue, ExternalAuthorship, Flag
from duologue.accounts.access import Access

State = Dialogue.State


def compute_external_author_stats(access: Access) -> list[dict[str, Any]]:
    """The writers of the teams that `access` oversees, those with the largest share of failed or flagged work first."""
    authorships = ExternalAuthorship.objects.filter(author__project=access.project)
    if not access.can_manage:
        authorships = authorships.filter(author__team=access.team_id or 0)
    is_flagged = Q(Exists(Flag.objects.filter(revision__dialogue=OuterRef("dialogue"))))
    has_failed = Q(dialogue__first_pass=False)
    conditions = {
        "dialogues": Q(),
        "accepted": Q(dialogue__state=State.ACCEPTED),
        "pending": Q(dialogue__state__in=[State.PENDING, State.DISPUTED]),
        "failed_first_try": has_failed,
        "flagged": is_flagged,
        "suspect": has_failed | is_flagged,
    }
    counts = {name: Count("dialogue", filter=condition, distinct=True) for name, condition in conditions.items()}
    rows = authorships.values_list("author", "author__name", "author__team__name").annotate(**counts)
    stats = [dict(zip(("id", "author_id", "team", *counts), row, strict=True)) for row in rows]
    return sorted(stats, key=lambda row: (-row.pop("suspect") / row["dialogues"], row["id"]))
