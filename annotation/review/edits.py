"""Reviewers' corrections of typos. Each stays on its verdict, and becomes a revision if the dialogue is accepted."""

from collections.abc import Iterable, Iterator, Mapping

from django.utils.translation import gettext as _
from rapidfuzz.distance import Levenshtein

from annotation.review.analysis import ContentAnalysis, DialogueContent
from annotation.review.submission import analyse_content, get_unwaived_violations, store_revision
from annotation.templatetags.annotation import rule_name
from corpus.dialogues.masking import FlagDetails, add_flags, get_flagged_text, get_keyed_texts, insert_flags
from corpus.models import Dialogue, Flag, Revision, Verdict
from duologue.errors import BadInput
from duologue.text.turns import replace_text


def _build_edited_content(dialogue: Dialogue, texts_by_key: Mapping[str, str]) -> DialogueContent:
    revision = dialogue.revision
    records = [replace_text(record, texts_by_key.get(record["key"], record["text"])) for record in revision.records]
    return DialogueContent(revision.scenario, records, revision.mention_claim)


def get_changed_texts(dialogue: Dialogue, texts_by_index: Mapping[str, str]) -> dict[str, str]:
    """Returns those of `texts_by_index` that differ from the current revision's, by key."""
    return {
        record["key"]: texts_by_index[str(index)]
        for index, record in enumerate(dialogue.revision.records)
        if texts_by_index.get(str(index), record["text"]) != record["text"]
    }


def check_edits(dialogue: Dialogue, texts_by_key: Mapping[str, str]) -> ContentAnalysis:
    """Raises `BadInput` if the edited dialogue violates a rule. An imported one is held to none."""
    content = _build_edited_content(dialogue, texts_by_key)
    analysis = analyse_content(dialogue, content)
    violations = get_unwaived_violations(dialogue, analysis.get_violations(content))
    if dialogue.origin == Dialogue.Origin.CORPUS:
        edited = [index for index, record in enumerate(content.utterances) if record["key"] in texts_by_key]
        violations = [row for row in violations if row.utterance in edited and row.rule in ("blank", "malformed")]
    if violations:
        raise BadInput(
            _("With your edits, the dialogue would violate the rule “%(rule)s”.")
            % {"rule": rule_name(violations[0].rule)}
        )
    return analysis


def have_conflicting_edits(first: Verdict, second: Verdict) -> bool:
    return any((second.edits or {}).get(key, text) != text for key, text in (first.edits or {}).items())


def _relocate_masks(read_revision: Revision, revision: Revision) -> Iterator[FlagDetails]:
    """Finds each masked span in the edited text, where correcting it must not unmask it."""
    old_texts, new_texts = get_keyed_texts(read_revision), get_keyed_texts(revision)
    for flag in read_revision.flags.filter(kind=Flag.Kind.PERSONAL_DATA, cleared_by=None):
        key, start, end = (flag.details[name] for name in ("key", "start", "end"))
        offsets: list[int] = []
        opcodes = Levenshtein.opcodes(old_texts[key], new_texts[key]).as_list()
        for operation, old_start, old_end, new_start, new_end in opcodes:
            if operation == "equal" and old_start < end and start < old_end:
                offsets += new_start + max(start - old_start, 0), new_end - max(old_end - end, 0)
            elif old_start < end and start < old_end:
                offsets += new_start, new_end
        if offsets and min(offsets) < max(offsets):
            yield flag.details | {"start": min(offsets), "end": max(offsets)}


def apply_edits(dialogue: Dialogue, accepting_verdicts: Iterable[Verdict], analysis: ContentAnalysis | None) -> None:
    """Stores their edits, if any. The caller holds the project's lock."""
    read_revision = dialogue.revision
    verdicts = [verdict for verdict in accepting_verdicts if verdict.edits]
    if not verdicts:
        return
    content = _build_edited_content(
        dialogue, {key: text for row in verdicts for key, text in (row.edits or {}).items()}
    )
    editor_id = verdicts[-1].reviewer_id
    analysis = analyse_content(dialogue, content, analysis)
    revision = store_revision(dialogue, content, analysis, metadata=read_revision.metadata, edited_by_id=editor_id)
    earlier_flags = list(read_revision.flags.all())
    add_flags(revision, _relocate_masks(read_revision, revision))
    kept_kinds = (Flag.Kind.EXTERNAL, Flag.Kind.REPEATED_TEMPLATE)
    insert_flags((revision.pk, flag.kind, flag.details) for flag in earlier_flags if flag.kind in kept_kinds)
    cleared = {
        (flag.details["key"], get_flagged_text(flag)): flag.cleared_by_id
        for flag in earlier_flags
        if flag.cleared_by_id
    }
    for flag in revision.flags.filter(kind=Flag.Kind.PERSONAL_DATA) if cleared else ():
        Flag.objects.filter(pk=flag.pk).update(cleared_by=cleared.get((flag.details["key"], get_flagged_text(flag))))
    revision.verdicts.create(
        project_id=dialogue.project_id,
        review_round=dialogue.review_round,
        reviewer_id=editor_id,
        basis=Verdict.Basis.EDIT,
        decision=Verdict.Decision.ACCEPT,
        in_force=True,
    )
