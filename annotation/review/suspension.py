"""Suspends annotators whose dialogues are returned or discarded too often, where a project asks for that."""

from django.db.models import Count, Q

from annotation.models import ReviewSettings
from corpus.models import Authorship, Dialogue, Verdict
from duologue.accounts.audit import Action, audit_field_changes
from duologue.accounts.models import Membership


def _count_reviewed_dialogues(membership: Membership) -> dict[str, int]:
    """Counts only what a reviewer read: a batch's verdict says nothing about one author."""
    authorships = Authorship.objects.filter(project=membership.project_id, user=membership.user_id).exclude(speaker="")
    verdicts = Verdict.objects.filter(revision__dialogue__in=authorships.values("dialogue"), in_force=True)
    return verdicts.exclude(basis=Verdict.Basis.BATCH).aggregate(
        rejected=Count("revision__dialogue", distinct=True, filter=~Q(decision=Verdict.Decision.ACCEPT)),
        reviewed=Count("revision__dialogue", distinct=True),
    )


def suspend_failing_authors(dialogue: Dialogue, settings: ReviewSettings) -> None:
    """Call after a verdict against `dialogue`, under the project's lock. Staff are never suspended."""
    if not settings.suspension_percent:
        return
    authors = dialogue.authorships.exclude(speaker="").values("user")
    members = Membership.objects.filter(project=settings.project_id, user__in=authors, suspended=False)
    for membership in members.filter(user__is_site_admin=False).select_related("user"):
        counts = _count_reviewed_dialogues(membership)
        # After an admin has ended a suspension, only later dialogues count.
        earlier = membership.suspension_counts or {"rejected": 0, "reviewed": 0}
        rejected, reviewed = (counts[name] - earlier[name] for name in ("rejected", "reviewed"))
        is_failing = (
            reviewed >= settings.suspension_min_dialogues and 100 * rejected >= settings.suspension_percent * reviewed
        )
        if is_failing and not membership.is_staff:
            with audit_field_changes(membership, ["suspended"], None, Action.PERSON, membership.user.username):
                membership.suspended = True
                membership.suspension_counts = counts
                membership.save()
