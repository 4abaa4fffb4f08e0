"""Withdraws and restores articles and dialogues. Authors keep their pay, and existing releases do not change.

Higher-layer apps connect to the two signals, which are sent inside the transaction and under the project's lock.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import batched

from django.db import transaction
from django.db.models import F, QuerySet
from django.dispatch import Signal

from corpus.dialogues.copies import find_imported_copies
from corpus.dialogues.queries import get_containing_release_numbers
from corpus.dialogues.states import set_dialogue_state
from corpus.models import Article, Dialogue
from duologue.accounts.access import Access
from duologue.accounts.audit import Action, record_audit_entry
from duologue.accounts.locks import lock_project
from duologue.tracker import Tracker

articles_rejected = Signal()  # with `article_ids`
dialogues_withdrawn = Signal()  # with `dialogue_ids`, before their state changes

State, Withdrawal = Dialogue.State, Dialogue.Withdrawal

_BATCH_SIZE = 500


def send_articles_rejected(article_ids: Sequence[int]) -> None:
    """Sends `articles_rejected` for articles that may have rooms. The caller holds the project's lock."""
    for batch in batched(article_ids, _BATCH_SIZE):
        articles_rejected.send(Article, article_ids=batch)


def withdraw_dialogues(project_id: int, dialogues: QuerySet[Dialogue], cause: Dialogue.Withdrawal) -> list[int]:
    """Returns the ids of `dialogues` and of their imported copies. The caller holds the project's lock."""
    dialogue_ids = [*dialogues.values_list("id", flat=True), *find_imported_copies(project_id, dialogues)]
    for batch in batched(dialogue_ids, _BATCH_SIZE):
        dialogues_withdrawn.send(Dialogue, dialogue_ids=batch)
        selected = Dialogue.objects.filter(id__in=batch)
        in_use = list(selected.filter(withdrawal="").only("article", "state"))
        set_dialogue_state(in_use, State.WITHDRAWN, withdrawal=cause, state_before_withdrawal=F("state"))
        if cause == Withdrawal.AUTHOR:  # overrides ARTICLE, so that restoring the article does not restore these
            selected.update(withdrawal=cause)
    return dialogue_ids


def withdraw_article(*, access: Access, article: Article) -> list[int]:
    """Closes the article's rooms and withdraws its dialogues. Returns the numbers of the releases that contain them."""
    tracker = Tracker()
    with tracker.write_transaction():  # on its own, since closing a long room is slow
        lock_project(article.project_id)
        send_articles_rejected([article.pk])
    with tracker.write_transaction():
        lock_project(article.project_id)
        send_articles_rejected([article.pk])  # for a room that has opened since
        dialogue_ids = withdraw_dialogues(article.project_id, article.dialogues.all(), Withdrawal.ARTICLE)
        rows = Article.objects.filter(pk=article.pk)
        rows.update(reason=Article.Reason.WITHDRAWN)
        rows.exclude(status=Article.Status.IMPORTED).update(status=Article.Status.REJECTED, decided=True, topic="")
        record_audit_entry(article.project_id, access.user, Action.WITHDRAWN, article.headline, dialogues=dialogue_ids)
    return get_containing_release_numbers(access.project, article.dialogues.all())


def restore_dialogues(project_id: int, article_ids: Sequence[int]) -> None:
    """Restores the dialogues of articles that are usable again. The caller holds the project's lock."""
    withdrawn = Dialogue.objects.filter(article__in=article_ids, withdrawal=Withdrawal.ARTICLE)
    copies = Dialogue.objects.filter(id__in=find_imported_copies(project_id, withdrawn), withdrawal=Withdrawal.ARTICLE)
    dialogues_by_state = defaultdict(list)
    for dialogues in (withdrawn, copies.exclude(article__reason=Article.Reason.WITHDRAWN)):
        for dialogue in dialogues.only("article", "state", "state_before_withdrawal"):
            dialogues_by_state[dialogue.state_before_withdrawal].append(dialogue)
    for state, group in dialogues_by_state.items():
        for batch in batched(group, _BATCH_SIZE):
            set_dialogue_state(batch, state, withdrawal="", state_before_withdrawal="")


@transaction.atomic
def restore_imported_article(*, access: Access, article: Article) -> None:
    """Any other article is restored by a decision that accepts it."""
    lock_project(article.project_id)
    imported = Article.objects.filter(pk=article.pk, status=Article.Status.IMPORTED)
    if imported.filter(reason=Article.Reason.WITHDRAWN).update(reason=""):
        restore_dialogues(article.project_id, [article.pk])
        record_audit_entry(
            article.project_id, access.user, Action.ARTICLES, 1, **{str(article.pk): Article.Status.IMPORTED}
        )
