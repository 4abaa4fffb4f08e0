"""Runs the rules outside a room: on a file, or on a project's dialogues with proposed thresholds."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from django.utils.translation import gettext_noop

from annotation.rules import check_dialogue, get_cached_rules
from annotation.thresholds import RuleSettings
from corpus.dialogues.queries import get_current_revisions
from corpus.formats.base import convert_items
from corpus.formats.native import parse_dialogue
from corpus.models import Revision
from corpus.models.articles import build_full_text
from corpus.models.protocols import get_protocol
from corpus.protocols import DEFAULT_PROTOCOL, CollectionProtocol
from duologue.accounts.models import Project
from duologue.files.sources import Source
from duologue.tracker import Tracker

MAX_PREVIEW_DIALOGUES = 2_000

_MAX_EXAMPLES = 10


def check_file(
    source: Source, settings: RuleSettings, protocol: CollectionProtocol = DEFAULT_PROTOCOL
) -> Iterator[dict[str, Any]]:
    for number, dialogue in enumerate(convert_items(source, parse_dialogue), 1):
        article = dialogue.article
        rules = get_cached_rules(build_full_text(article.title, article.text), settings, protocol, article.text)
        violations = check_dialogue(rules, dialogue.scenario, dialogue.utterances, labels=dialogue.citations)
        yield {"id": dialogue.name or str(number), "violations": [violation._asdict() for violation in violations]}


def preview_rule_settings(
    project: Project, current_settings: RuleSettings, proposed_settings: RuleSettings, tracker: Tracker
) -> dict[str, Any]:
    """Counts the latest dialogues that violate each rule, under `current_settings` and under `proposed_settings`."""
    latest_ids = project.dialogues.filter(article__length__gt=0).order_by("-id").values_list("id", flat=True)
    revisions = list(
        get_current_revisions()
        .filter(dialogue__in=list(latest_ids[:MAX_PREVIEW_DIALOGUES]))
        .select_related("dialogue__article", "dialogue__protocol")
        .order_by("dialogue__article")
    )
    current_counts: Counter[str] = Counter()
    proposed_counts: Counter[str] = Counter()
    changes = []
    for index, revision in enumerate(revisions):
        tracker.report(gettext_noop("Checking"), index, len(revisions))
        current_violations = _get_violated_rules(revision, current_settings)
        proposed_violations = _get_violated_rules(revision, proposed_settings)
        current_counts.update(current_violations)
        proposed_counts.update(proposed_violations)
        if current_violations != proposed_violations:
            changes.append(
                {
                    "id": revision.dialogue_id,
                    "newly_broken": sorted(proposed_violations - current_violations),
                    "mended": sorted(current_violations - proposed_violations),
                }
            )
    return {
        "checked": len(revisions),
        "rules": [
            {"rule": rule, "now": current_counts[rule], "then": proposed_counts[rule]}
            for rule in ("turns", "perfunctory", "repetition", "mention")
        ],
        "changed": len(changes),
        "examples": changes[:_MAX_EXAMPLES],
    }


def _get_violated_rules(revision: Revision, settings: RuleSettings) -> set[str]:
    article = revision.dialogue.article
    rules = get_cached_rules(article.full_text, settings, get_protocol(revision.dialogue), article.text)
    violations = check_dialogue(
        rules, revision.scenario, revision.utterances, mention_claimed=bool(revision.mention_claim)
    )
    return {violation.rule for violation in violations}
