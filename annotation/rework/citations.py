"""Corrections of a stored dialogue's citations: by a reviewer, or by an author while it is returned."""

from collections.abc import Sequence

from django.utils.translation import gettext as _

from annotation.review.states import State, lock_and_refresh
from annotation.review.verdicts import is_own_dialogue
from annotation.rework.editing import get_author_speaker
from corpus.article_visibility import can_see_article
from corpus.dialogues.citation_labels import set_citations
from corpus.models import CitationSource, Dialogue
from duologue.accounts.access import Access
from duologue.accounts.audit import Action, record_audit_entry
from duologue.errors import BadInput
from duologue.text.sentences import parse_citations


def get_correctable_speakers(access: Access, dialogue: Dialogue) -> set[str]:
    if not can_see_article(access, dialogue.article_id):
        return set()
    if access.can_review and not is_own_dialogue(access, dialogue):
        return {utterance["speaker"] for utterance in dialogue.revision.utterances}
    is_reworkable = access.can_annotate and dialogue.state == State.RETURNED
    return {get_author_speaker(dialogue, access.user)} - {""} if is_reworkable else set()


def correct_citations(
    *,
    access: Access,
    dialogue: Dialogue,
    utterance: int,
    citations: Sequence[Sequence[int]],
    revision: int | None = None,
) -> None:
    """`utterance` is an index in `revision`, which must be the current one."""
    with lock_and_refresh(dialogue):
        if revision not in (None, dialogue.revision_number):
            raise BadInput(_("The dialogue has been reworked meanwhile. Reload the page."))
        records = dialogue.revision.records
        if not 0 <= utterance < len(records):
            raise BadInput(_("The dialogue has no such utterance."))
        if records[utterance]["speaker"] not in get_correctable_speakers(access, dialogue):
            raise BadInput(_("You cannot correct this utterance's citations."))
        spans = parse_citations(citations, len(dialogue.article.text))
        if spans is None:
            raise BadInput(_("A citation is not a span of the article's text."))
        source = CitationSource.AUTHOR if is_own_dialogue(access, dialogue) else CitationSource.REVIEWER
        set_citations(dialogue, {records[utterance]["key"]: spans}, source)
        record_audit_entry(dialogue.project_id, access.user, Action.CITED, f"#{dialogue.pk}", utterance=utterance)
