"""Operations on a returned dialogue's draft. Its authors need not be online at the same time."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from django.utils.translation import gettext as _

from annotation.eligibility import WorkBlocker, get_work_blocker
from annotation.models import Draft, Room
from annotation.review.drafts import create_initial_draft, get_draft, get_draft_content
from annotation.review.states import State, lock_and_refresh
from annotation.review.submission import analyse_content, get_unwaived_violations, set_authors, submit_revision
from annotation.rooms.commands import MAX_EVENTS
from annotation.rooms.deadlines import close_room
from annotation.rooms.log import append_rework_events
from annotation.rooms.log_reader import load_room_state
from corpus.article_visibility import restrict_article
from corpus.availability import is_article_usable
from corpus.dialogues.citation_labels import get_labels
from corpus.models import Dialogue
from corpus.models.protocols import get_protocol
from duologue.accounts.access import Access
from duologue.accounts.audit import Action, record_audit_entry
from duologue.accounts.models import Membership, User
from duologue.errors import BadInput
from duologue.text.sentences import find_sentence_spans
from duologue.text.turns import MAX_TEXT_LENGTH, get_text_error, replace_text
from duologue.versions import Version, check_conflicts


def get_author_speaker(dialogue: Dialogue, user: User) -> str:
    return dialogue.authorships.filter(user=user).values_list("speaker", flat=True).first() or ""


def get_editable_speakers(dialogue: Dialogue, speaker: str) -> str:
    """An author edits their own utterances, and those of a model."""
    return speaker + get_protocol(dialogue).model_speaker


def get_reopened_room(dialogue: Dialogue) -> Room | None:
    return dialogue.rooms.filter(phase__in=Room.LIVE).first()


@contextmanager
def _edit_locked_draft(dialogue: Dialogue, user: User) -> Iterator[tuple[Draft, str]]:
    with lock_and_refresh(dialogue):
        speaker = get_author_speaker(dialogue, user)
        if dialogue.state != State.RETURNED or not speaker:
            raise BadInput(_("This dialogue is not with you for rework."))
        if blocker := get_work_blocker(dialogue.project_id, user.pk):
            raise BadInput(blocker.format_message(user))
        if not is_article_usable(dialogue.article):
            raise BadInput(_("Its article is held or rejected. An admin must accept that first."))
        if get_reopened_room(dialogue):
            raise BadInput(_("Its room has been reopened. Finish or leave that first."))
        draft = get_draft(dialogue)
        original_content = get_draft_content(draft)
        original_fields = (draft.confirmed_by, draft.retracted_keys)
        yield draft, speaker
        if get_draft_content(draft) != original_content:
            draft.version += 1
            draft.confirmed_by = ""
            draft.save()
        elif (draft.confirmed_by, draft.retracted_keys) != original_fields:  # a long transcript is slow to write
            draft.save(update_fields=None if draft._state.adding else ["confirmed_by", "retracted_keys"])


def get_draft_fields(draft: Draft) -> dict[str, str]:
    return {"scenario": draft.scenario} | {f"text_{record['key']}": record["text"] for record in draft.utterances}


def edit_draft(
    *,
    dialogue: Dialogue,
    user: User,
    texts: Mapping[str, str],
    scenario: str | None = None,
    version: Version | None = None,
) -> None:
    """`texts` maps utterance keys to new texts. A text that violates a rule is saved, and blocks confirmation.

    `version` is that of the `get_draft_fields` that the edit started from.
    """
    if any(map(get_text_error, [*texts.values(), scenario or "-"])):
        raise BadInput(_("An utterance has 1 to %(limit)s characters.") % {"limit": MAX_TEXT_LENGTH})
    with _edit_locked_draft(dialogue, user) as (draft, speaker):
        editable_by_key = {
            utterance["key"]: utterance
            for utterance in draft.utterances
            if utterance["speaker"] in get_editable_speakers(dialogue, speaker)
        }
        if not texts.keys() <= editable_by_key.keys():
            raise BadInput(_("You can edit only your own utterances, and only while they are in the dialogue."))
        if version is not None:
            edited = {f"text_{key}": text for key, text in texts.items()}
            labels = dict.fromkeys(edited, _("Utterance")) | {"scenario": _("Scenario")}
            edited |= {} if scenario is None else {"scenario": scenario}
            check_conflicts(version, get_draft_fields(draft), edited, labels)
        for key, text in texts.items():
            if text != editable_by_key[key]["text"]:
                editable_by_key[key].update(replace_text(editable_by_key[key], text), seconds=None, pasted=None)
        if scenario is not None and get_protocol(dialogue).scenario in ("required", "optional"):
            draft.scenario = scenario


def delete_exchange(*, dialogue: Dialogue, user: User, key: str) -> None:
    """Deletes an utterance and its answer, so that the speakers still alternate."""
    with _edit_locked_draft(dialogue, user) as (draft, _speaker):
        keys = [utterance["key"] for utterance in draft.utterances]
        if key in keys:
            index = keys.index(key)
            del draft.utterances[index : index + 2]


def claim_mention(*, dialogue: Dialogue, user: User, key: str, sentence_index: int) -> None:
    article_text = dialogue.article.full_text
    with _edit_locked_draft(dialogue, user) as (draft, speaker):
        if not get_protocol(dialogue).get_speaker(speaker).sees_article:
            raise BadInput(_("You do not see the article"))
        for start, end in find_sentence_spans(article_text)[sentence_index : sentence_index + 1]:
            draft.claim = {"key": key, "sentence": article_text[start:end]}


def reset_draft(*, dialogue: Dialogue, user: User) -> None:
    """Resets the draft to the returned revision, discarding all edits and deletions."""
    with _edit_locked_draft(dialogue, user) as (draft, _speaker):
        initial_draft = create_initial_draft(dialogue)
        draft.scenario = initial_draft.scenario
        draft.utterances = initial_draft.utterances
        draft.claim = initial_draft.claim
        draft.retracted_keys = []


def confirm_draft(*, dialogue: Dialogue, user: User, version: int) -> None:
    """Records a confirmation of `version`, and submits the draft once both authors have confirmed it."""
    analysis = analyse_content(dialogue, get_draft_content(get_draft(dialogue)))
    with _edit_locked_draft(dialogue, user) as (draft, speaker):
        if version != draft.version:
            raise BadInput(_("Your partner has changed the draft. Read it again, and then confirm."))
        content = get_draft_content(draft)
        analysis = analyse_content(dialogue, content, analysis)
        if get_unwaived_violations(dialogue, analysis.get_violations(content)):
            raise BadInput(_("The draft still violates a rule."))
        if draft.confirmed_by in ("", speaker) and not get_protocol(dialogue).model_speaker:
            draft.confirmed_by = speaker
        else:
            submit_revision(dialogue, content, analysis)


def reopen_room(*, dialogue: Dialogue, user: User) -> Room:
    """Loads the draft into the dialogue's room, which stays paused until the authors resume it."""
    analysis = analyse_content(dialogue, get_draft_content(get_draft(dialogue)))
    room = dialogue.rooms.select_related("article").first()
    if room is None:
        raise BadInput(_("This dialogue is not with you for rework."))
    state = load_room_state(room)
    with _edit_locked_draft(dialogue, user) as (draft, speaker):
        content = get_draft_content(draft)
        violations = analyse_content(dialogue, content, analysis).get_violations(content)
        if any(violation.rule in ("repetition", "scenario") for violation in violations):
            raise BadInput(_("Mend the copied utterances and the scenario first; a room cannot edit them."))
        if state.number + len(content.utterances) >= MAX_EVENTS:
            raise BadInput(_("This room's history is full, so it cannot be reopened. Edit the draft here."))
        if not append_rework_events(state, speaker, content, get_labels(dialogue.pk)):
            raise BadInput(_("The room has just changed. Have a look and try again."))
    return room


def reassign_speaker(*, access: Access, dialogue: Dialogue, speaker: str, assignee: Membership) -> None:
    """Reassigns `speaker` in a returned dialogue to another annotator, who then gets the credit for it."""
    with lock_and_refresh(dialogue):
        authorship = dialogue.authorships.filter(speaker=speaker).select_related("user").first() if speaker else None
        if dialogue.state != State.RETURNED or authorship is None:
            raise BadInput(_("Only a part of a returned dialogue can be reassigned."))
        blocker = get_work_blocker(dialogue.project_id, assignee.user_id, dialogue.article_id)
        if blocker and blocker != WorkBlocker.GUIDELINES_UNREAD:  # the rework page redirects to the guidelines
            raise BadInput(blocker.format_message(assignee.user))
        if room := get_reopened_room(dialogue):
            close_room(room)
        set_authors(dialogue, {speaker: assignee.user_id})
        restrict_article(assignee.user_id, dialogue.article_id, get_protocol(dialogue).get_speaker(speaker))
        dialogue.rooms.get().seats.filter(speaker=speaker).update(user=assignee.user)
        Draft.objects.filter(revision=dialogue.revision, confirmed_by=speaker).update(confirmed_by="")
        record_audit_entry(
            dialogue.project_id,
            access.user,
            Action.REASSIGNED,
            f"#{dialogue.pk}",
            annotator={"from": authorship.user.username, "to": assignee.user.username},
        )
