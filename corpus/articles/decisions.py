"""Admins' manual decisions on articles. The filter never undoes them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import batched

from django.utils.translation import gettext as _
from django.utils.translation import gettext_noop

from corpus.articles.filtering import (
    OUTCOME_COLUMNS,
    ArticleFilter,
    Outcome,
    Reason,
    Status,
    get_deduplication_articles,
)
from corpus.articles.parsing import Candidate
from corpus.articles.refilter import CANDIDATE_COLUMNS
from corpus.dialogues.topics import sync_dialogue_topics
from corpus.dialogues.withdrawal import restore_dialogues, send_articles_rejected
from corpus.jobs import GUESS_AGAIN
from corpus.models import Article, ArticleSettings
from corpus.topics import Taxonomy
from duologue.accounts.audit import Action, record_audit_entry
from duologue.accounts.models import Project, User
from duologue.database import update_rows
from duologue.errors import BadInput
from duologue.jobs.models import Job
from duologue.jobs.services import enqueue_job
from duologue.text.minhash import compute_fingerprints, hash_shingles
from duologue.tracker import Tracker

UNSUITABLE = Reason.UNSUITABLE.value
MAX_DECISIONS = 500


def get_decision_choices(taxonomy: Taxonomy) -> list[tuple[str, str]]:
    return [*taxonomy.get_choices(taxonomy.categories), (UNSUITABLE, str(Reason.UNSUITABLE.label))]


def check_decision(category: str, taxonomy: Taxonomy) -> str:
    return category if category == UNSUITABLE else taxonomy.check_category(category)


def decide_articles(
    *, project: Project, user: User, categories: Mapping[int, str], tracker: Tracker | None = None
) -> Counter[str]:
    """Gives each article a category, or UNSUITABLE, and counts the results: `accepted`, or a reason.

    A topic that the project collects accepts the article, unless it is empty or a duplicate.
    The classifier learns from these labels, so the held articles are then guessed again.
    """
    if len(categories) > MAX_DECISIONS:
        raise BadInput(_("Decide on at most %(limit)s articles at a time.") % {"limit": MAX_DECISIONS})
    filtered = project.articles.filter(status__in=Article.FILTERED_STATUSES)
    rows = filtered.filter(id__in=categories).order_by("id").values_list("id", *CANDIDATE_COLUMNS)
    candidates = {row[0]: Candidate(*row[1:]) for row in rows}
    if len(candidates) < len(categories):
        raise BadInput(_("Only this project's accepted, held and rejected articles can be decided on."))
    get_reference_articles = partial(get_deduplication_articles(project.pk).exclude, id__in=categories)
    article_filter = ArticleFilter(ArticleSettings.get_for_project(project), None, get_reference_articles)

    categories = {
        article_id: check_decision(category, article_filter.taxonomy) for article_id, category in categories.items()
    }

    def get_outcome(article_id: int) -> Outcome:
        category = categories[article_id]
        if category == UNSUITABLE:
            return Outcome(reason=UNSUITABLE)
        reason = article_filter.get_category_reason(category) if candidates[article_id].length else Reason.EMPTY.value
        if reason:
            return Outcome(Status.REJECTED.value, reason, category)
        # The note records the blocked terms that this decision overrules.
        terms = article_filter.block_list.find_article_terms(candidates[article_id].title, candidates[article_id].text)
        return Outcome(Status.ACCEPTED.value, topic=category, note="\n".join(terms))

    def decide() -> dict[int, Outcome]:
        outcomes = {article_id: get_outcome(article_id) for article_id in candidates}
        article_filter.reject_duplicates(
            [(candidates[article_id], outcome) for article_id, outcome in outcomes.items()]
        )
        for article_id, outcome in outcomes.items():
            if outcome.reason in (UNSUITABLE, Reason.SENSITIVE):
                outcome.fingerprint = compute_fingerprints([hash_shingles(candidates[article_id].text)]).tobytes()
        return outcomes

    def write(outcomes: dict[int, Outcome]) -> None:
        withdrawn_ids = set(filtered.filter(id__in=outcomes, reason=Reason.WITHDRAWN).values_list("id", flat=True))
        rows = [
            (*outcome.to_row(), True, article_id)
            for article_id, outcome in outcomes.items()
            if not (outcome.reason and article_id in withdrawn_ids)  # only acceptance ends a withdrawal
        ]
        update_rows(Article, (*OUTCOME_COLUMNS, "decided"), rows)
        accepted_ids = [article_id for article_id, outcome in outcomes.items() if not outcome.reason]
        filtered.filter(id__in=accepted_ids).update(superseded=False)
        sync_dialogue_topics(accepted_ids)
        restore_dialogues(project.pk, accepted_ids)
        send_articles_rejected([article_id for article_id, outcome in outcomes.items() if outcome.reason])
        details = {str(article_id): categories[article_id] for article_id in outcomes}
        record_audit_entry(project.pk, user, Action.ARTICLES, len(rows), **details)

    outcomes = article_filter.commit(decide, write, tracker or Tracker())
    already_queued = project.jobs.filter(kind=GUESS_AGAIN.name, state=Job.State.QUEUED)
    if filtered.filter(status=Status.HELD).exists() and not already_queued.exists():
        enqueue_job(GUESS_AGAIN, project=project, user=user)
    return Counter(outcome.reason or outcome.status for outcome in outcomes.values())


def decide_many_articles(
    *, project: Project, user: User, article_ids: Sequence[int], category: str, tracker: Tracker
) -> Counter[str]:
    """Decides those of `article_ids` that are still held. Repeating it after a crash is therefore harmless."""
    counts: Counter[str] = Counter()
    for batch_index, batch in enumerate(batched(article_ids, MAX_DECISIONS)):
        tracker.report(gettext_noop("Filtering"), batch_index * MAX_DECISIONS, len(article_ids))
        if held_ids := project.articles.filter(id__in=batch, status=Status.HELD).values_list("id", flat=True):
            counts += decide_articles(
                project=project, user=user, categories=dict.fromkeys(held_ids, category), tracker=tracker
            )
    return counts
