"""Creates a revision from analysed content, and queues it for review. Used by rooms, rework and deliveries.

Callers hold the project's lock, except to analyse.
"""

from typing import Any

from annotation.models import ReviewSettings
from annotation.review.analysis import ContentAnalysis, DialogueContent
from annotation.review.states import State, transition_dialogues
from annotation.rules import CitationLabels, Rules, Violation, check_dialogue, get_cached_rules
from annotation.thresholds import RuleSettings
from corpus.dialogues.citation_labels import get_labels, set_citations
from corpus.dialogues.grounding import store_results
from corpus.dialogues.masking import SELECTED_BY_REVIEWER, add_flags, find_occurrences, get_flagged_text, insert_flags
from corpus.models import Article, Authorship, CitationSource, Dialogue, Flag, Revision, Sketch, Verdict
from corpus.models.protocols import get_protocol
from duologue.accounts.models import Membership, Project
from duologue.text.turns import count_writers, get_composition

Priority = Dialogue.Priority


def get_dialogue_rules(dialogue: Dialogue) -> Rules:
    settings = RuleSettings(**(dialogue.rule_settings or {"language": dialogue.project.language}))
    return get_cached_rules(dialogue.article.full_text, settings, get_protocol(dialogue), dialogue.article.text)


def _get_citation_labels(dialogue: Dialogue, content: DialogueContent) -> CitationLabels:
    """Empty unless a rule reads them."""
    if not get_protocol(dialogue).min_grounded_turns:
        return {}
    stored = {key: spans for key, (_source, spans) in (get_labels(dialogue.pk) if dialogue.pk else {}).items()}
    labels = [record.get("citations", stored.get(record["key"])) for record in content.utterances]
    return {index: spans for index, spans in enumerate(labels) if spans is not None}


def analyse_content(
    dialogue: Dialogue, content: DialogueContent, earlier: ContentAnalysis | None = None
) -> ContentAnalysis:
    """Returns `earlier` unless the article, the content or a setting has changed since."""
    settings = ReviewSettings.get_for_project(dialogue.project_id)
    arguments = (get_dialogue_rules(dialogue), _get_citation_labels(dialogue, content), content, settings)
    return earlier if earlier and earlier.applies_to(*arguments) else ContentAnalysis(*arguments, dialogue.pk)


def get_violations(dialogue: Dialogue, content: DialogueContent) -> list[Violation]:
    rules = get_dialogue_rules(dialogue)
    violations = check_dialogue(
        rules,
        content.scenario,
        content.utterances,
        mention_claimed=bool(content.claim),
        labels=_get_citation_labels(dialogue, content),
    )
    return get_unwaived_violations(dialogue, violations)


def get_unwaived_violations(dialogue: Dialogue, violations: list[Violation]) -> list[Violation]:
    waived_rules = (
        set(dialogue.waivers.values_list("rule", flat=True)) if violations and dialogue.revision_number else ()
    )
    return [violation for violation in violations if violation.rule not in waived_rules]


def create_dialogue(project: Project, article: Article, origin: Dialogue.Origin, **fields: Any) -> Dialogue:
    """Creates a dialogue without a revision. The caller must submit its content in the same transaction."""
    counters = {"utterance_count": 0, "revision_number": 0, "review_round": 0}
    return project.dialogues.create(article=article, topic=article.topic, origin=origin, **counters, **fields)


def set_authors(dialogue: Dialogue, user_ids_by_speaker: dict[str, int]) -> None:
    memberships = Membership.objects.filter(project=dialogue.project_id, user__in=user_ids_by_speaker.values())
    team_ids = dict(memberships.values_list("user", "team"))
    for speaker, user_id in user_ids_by_speaker.items():
        former_authorships = dialogue.authorships.filter(speaker=speaker)
        # The row stays, so that the former author cannot review the dialogue.
        former_authorships.update(speaker="", state="", last_revision=dialogue.revision_number)
        dialogue.authorships.create(
            project_id=dialogue.project_id,
            user_id=user_id,
            speaker=speaker,
            state=dialogue.state,
            first_revision=dialogue.revision_number + 1,
        )
        setattr(dialogue, "team_id" if speaker == "A" else "partner_team_id", team_ids.get(user_id))
    dialogue.save(update_fields=["team", "partner_team"])


def _has_new_author(dialogue: Dialogue) -> bool:
    """Whether `dialogue` is among an author's first, in a project whose batches would otherwise pass it unread."""
    settings = ReviewSettings.get_for_project(dialogue.project_id) if dialogue.origin == Dialogue.Origin.ROOM else None
    if not (settings and settings.by_batch):
        return False
    earlier = Authorship.objects.filter(project=dialogue.project_id, dialogue__lt=dialogue.pk)
    return any(
        earlier.filter(user=user_id)[: settings.first_dialogues_read].count() < settings.first_dialogues_read
        for user_id in dialogue.authorships.values_list("user", flat=True)
    )


def submit_revision(
    dialogue: Dialogue,
    content: DialogueContent,
    analysis: ContentAnalysis | None,
    *,
    extra_violations: tuple[Violation, ...] = (),
    metadata: dict[str, Any] | None = None,
) -> Revision:
    """`metadata` is that of an earlier revision, for `content` that has none."""
    analysis = analyse_content(dialogue, content, analysis)
    if dialogue.revision_number and (content.scenario, analysis.transcript) != (
        dialogue.revision.scenario,
        dialogue.revision.transcript,
    ):
        dialogue.waivers.all().delete()  # they were granted for other text
    violations = [*extra_violations, *get_unwaived_violations(dialogue, analysis.get_violations(content))]
    # A dialogue that was read before, or that has a waiver, must not pass unread in a batch.
    must_be_read = dialogue.revision_number and (
        Verdict.objects.filter(revision__dialogue=dialogue, basis="reading").exists() or dialogue.waivers.exists()
    )
    dialogue.priority = Priority.MUST_READ if must_be_read or _has_new_author(dialogue) else Priority.ORDINARY
    dialogue.review_round += 1
    dialogue.batch = None
    revision = store_revision(
        dialogue,
        content,
        analysis,
        violations=[violation._asdict() for violation in violations] or None,
        metadata=metadata or content.get_keyed_metadata(),
    )
    transition_dialogues([dialogue], State.RETURNED if violations else State.PENDING)
    return revision


def store_revision(dialogue: Dialogue, content: DialogueContent, analysis: ContentAnalysis, **fields: Any) -> Revision:
    """Makes `content` the current revision, with its flags. It leaves the dialogue's state as it is."""
    flags = analysis.get_flags(content, dialogue.pk)
    if flags:
        dialogue.priority = Priority.FLAGGED
    dialogue.revision_number += 1
    dialogue.utterance_count = len(content.utterances)
    dialogue.save(update_fields=["priority", "revision_number", "review_round", "utterance_count", "batch"])
    dialogue.revision = revision = dialogue.revisions.create(
        number=dialogue.revision_number,
        scenario=content.scenario,
        transcript=analysis.transcript,
        utterance_keys=[record["key"] for record in content.utterances],
        composition=get_composition(content.utterances),
        writer_counts=count_writers(content.utterances),
        mention_claim=analysis.get_needed_claim(content),
        **fields,
    )
    insert_flags((revision.pk, *flag) for flag in flags)
    store_results([(revision.pk, analysis.grounding_results)])
    citations_by_key = {record["key"]: record["citations"] for record in content.utterances if "citations" in record}
    set_citations(dialogue, citations_by_key, CitationSource.AUTHOR)
    if revision.number > 1:  # what a reviewer masked stays masked
        selections = Flag.objects.filter(
            revision__dialogue=dialogue,
            revision__number=revision.number - 1,
            cleared_by=None,
            details__what=SELECTED_BY_REVIEWER,
        )
        add_flags(revision, find_occurrences(revision, set(map(get_flagged_text, selections))))
    Sketch.objects.create(
        revision=revision, project_id=dialogue.project_id, dialogue=dialogue, fingerprint=analysis.sketch
    )
    if dialogue.origin == Dialogue.Origin.ROOM:
        for speaker, stats in analysis.speaker_stats.items():
            counts = {"utterances": stats.utterances, "units": stats.units, "copied_units": stats.copied_units}
            dialogue.authorships.filter(speaker=speaker).update(**counts)
    return revision
