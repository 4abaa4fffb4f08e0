from typing import Any

from django.db import connection
from django.db.models import Count, Exists, F, OuterRef, Q, QuerySet, Subquery, Sum

from corpus.availability import get_usable_dialogues
from corpus.digests import compute_digest
from corpus.models import Authorship, Dialogue, Revision
from duologue.accounts.access import Access
from duologue.accounts.models import Project, User


def get_visible_dialogues(access: Access) -> QuerySet[Dialogue]:
    """Reviewers see all dialogues, team leads those of their team, and annotators those that they wrote."""
    dialogues = Dialogue.objects.filter(project=access.project)
    if access.can_review:
        return dialogues
    if access.leads_team:
        return dialogues.filter(Q(team=access.team_id) | Q(partner_team=access.team_id))
    return get_authored_dialogues(access.project, access.user)


def get_authored_dialogues(project: Project, user: User, **authorship_filters: str) -> QuerySet[Dialogue]:
    """Excludes the dialogues in which the part of `user` was reassigned."""
    authorships = Authorship.objects.filter(project=project, user=user, state__gt="", **authorship_filters)
    return Dialogue.objects.filter(id__in=authorships.values("dialogue"))


def get_contributed_dialogues(project: Project, user: User) -> QuerySet[Dialogue]:
    """The dialogues that may contain text by `user`, including reassigned ones."""
    return Dialogue.objects.filter(id__in=Authorship.objects.filter(project=project, user=user).values("dialogue"))


def compute_delivery_digest(team_id: int | None, original_id: str) -> int:
    return compute_digest("delivery", str(team_id), original_id)


def build_name_filter(project: Project, original_id: str) -> Q:
    """Matches the dialogues that have `original_id` in their files. Several teams may have delivered that id."""
    team_ids = [None, *project.teams.values_list("id", flat=True)]
    digests = [compute_delivery_digest(team_id, original_id) for team_id in team_ids]
    ids = project.dialogues.values("id")
    # With OR instead of a union, SQLite scans the project's rows.
    return Q(id__in=ids.filter(name=original_id).union(ids.filter(digest__in=digests), all=True))


def get_containing_release_numbers(project: Project, dialogues: QuerySet[Dialogue]) -> list[int]:
    """Returns the numbers of the releases that contain any revision of `dialogues`."""
    import numpy as np

    revision_ids = list(Revision.objects.filter(dialogue__in=dialogues).values_list("id", flat=True))
    releases = project.releases.order_by("number").values_list("number", "revision_ids").iterator(1)
    return [
        number for number, released_ids in releases if np.isin(revision_ids, np.frombuffer(released_ids, "<i8")).any()
    ]


def filter_rare_revisions(project: Project, condition: Q) -> QuerySet[Revision]:
    """Reads the partial index of `condition`. With a join, SQLite would read all of the project's revisions."""
    in_project = Exists(Dialogue.objects.filter(pk=OuterRef("dialogue"), project=project))
    return Revision.objects.filter(condition, in_project)


def get_current_revisions() -> QuerySet[Revision]:
    return Revision.objects.filter(number=F("dialogue__revision_number"))


def get_accepted_revisions(project: Project) -> QuerySet[Revision]:
    return get_current_revisions().filter(dialogue__in=get_usable_dialogues(project.pk))


def count_by_state(dialogues: QuerySet[Dialogue]) -> dict[str, int]:
    return dict.fromkeys(Dialogue.State.values, 0) | dict(dialogues.values_list("state").annotate(count=Count("*")))


def get_dialogue_topics(project: Project) -> list[str]:
    """Uses a loose index scan, because DISTINCT would read every dialogue's index entry."""
    states = Dialogue.State.values
    with connection.cursor() as cursor:
        cursor.execute(
            f"""WITH RECURSIVE seen(state, topic) AS (
                VALUES {", ".join(["(%s, '')"] * len(states))}
                UNION ALL
                SELECT state, (
                    SELECT MIN(topic) FROM corpus_dialogue
                    WHERE project_id = %s AND state = seen.state AND topic > seen.topic
                ) FROM seen WHERE topic IS NOT NULL
            ) SELECT DISTINCT topic FROM seen WHERE topic > ''""",
            [*states, project.pk],
        )
        return sorted(topic for (topic,) in cursor.fetchall())


def get_corpus_counts(project: Project) -> dict[str, Any]:
    """Counts the articles, dialogues and utterances of the accepted dialogues, by topic and in total."""
    rows = (
        get_usable_dialogues(project.pk)
        .values("topic")
        .annotate(articles=Count("article", distinct=True), dialogues=Count("*"), utterances=Sum("utterance_count"))
        .order_by("-dialogues", "topic")
    )
    keys = ("articles", "dialogues", "utterances")
    topics = {row["topic"]: {key: row[key] for key in keys} for row in map(dict, rows)}
    return {"total": {key: sum(topic[key] for topic in topics.values()) for key in keys}, "topics": topics}


def build_submitted_number() -> Subquery:
    """The number of the last revision that the authors submitted, up to a verdict's own.

    A reviewer's edit continues that revision, so verdicts on the edit count for it.
    """
    earlier = Revision.objects.filter(
        dialogue=OuterRef("revision__dialogue"), number__lte=OuterRef("revision__number"), edited_by=None
    )
    return Subquery(earlier.order_by("-number").values("number")[:1])
