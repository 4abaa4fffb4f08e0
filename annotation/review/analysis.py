"""The slow part of submitting a dialogue: rules, flags and fingerprints. It runs before the write transaction."""

from typing import Any, NamedTuple

from annotation.content_flags import find_content_flags
from annotation.flags import DetectedFlag, compute_speaker_stats, find_flags
from annotation.models import ReviewSettings
from annotation.rules import CitationLabels, Rules, Violation, check_dialogue
from corpus.dialogues.near_duplicates import NearDuplicateSearch
from corpus.dialogues.transcripts import dump_transcript
from corpus.models import Flag
from duologue.text.grounding import ground_utterances
from duologue.text.grounding.transcripts import dump_groundings
from duologue.text.turns import UtteranceRecord, build_utterance_records


class DialogueContent(NamedTuple):
    scenario: str
    utterances: list[UtteranceRecord]
    claim: dict[str, Any] | None = None  # {utterance, sentence}, with the utterance's index
    metadata: dict[str, Any] | None = None  # of a delivery; like `Revision.metadata`, with indexes for keys

    def get_keyed_metadata(self) -> dict[str, Any] | None:
        if not self.metadata or "utterances" not in self.metadata:
            return self.metadata or None
        by_index = self.metadata["utterances"]
        return self.metadata | {
            "utterances": {self.utterances[int(index)]["key"]: by_index[index] for index in by_index}
        }

    def get_keyed_claim(self) -> dict[str, str] | None:
        if not self.claim:
            return None
        return {"key": self.utterances[self.claim["utterance"]]["key"], "sentence": self.claim["sentence"]}


class ContentAnalysis:
    """Independent of the utterances' keys and the claim, which are known only under the project's lock."""

    def __init__(
        self,
        rules: Rules,
        labels: CitationLabels,
        content: DialogueContent,
        settings: ReviewSettings,
        dialogue_id: int | None,
    ) -> None:
        self._inputs = self._get_inputs(rules, labels, content, settings)
        utterances = self._inputs[-1]
        self._violations = check_dialogue(rules, content.scenario, utterances, labels=labels)
        self.transcript = dump_transcript(utterances)
        self.speaker_stats = compute_speaker_stats(rules, utterances)
        self._flags = list(
            find_flags(rules, content.scenario, utterances, self.speaker_stats, settings.get_flag_settings())
        )
        texts_by_key = {None: content.scenario} | {utterance["key"]: utterance["text"] for utterance in utterances}
        language = rules.settings.language
        self._flags += find_content_flags(rules.index.text, texts_by_key, language=language, terms=settings.flag_terms)
        groundings = ground_utterances(rules.body, [utterance["text"] for utterance in utterances])
        self.grounding_results = dump_groundings(groundings)
        self._flags += [
            DetectedFlag(Flag.Kind.FACT_CONFLICT, {"key": utterance["key"], **conflict})
            for utterance, grounding in zip(utterances, groundings, strict=True)
            for conflict in grounding["conflicts"]
        ]
        self._duplicate_threshold = settings.duplicate_percent / 100
        self._duplicate_search = NearDuplicateSearch(settings.project_id, utterances)
        self._duplicate_search.find_closest(dialogue_id, threshold=self._duplicate_threshold)
        self.sketch = self._duplicate_search.sketch

    @staticmethod
    def _get_inputs(
        rules: Rules, labels: CitationLabels, content: DialogueContent, settings: ReviewSettings
    ) -> tuple[Any, ...]:
        thresholds = (rules.settings, settings.get_flag_settings(), settings.duplicate_percent, settings.flag_terms)
        utterances = build_utterance_records(content.utterances, composition=content.utterances)
        return thresholds, rules.protocol, rules.index.text, rules.body, labels, content.scenario, utterances

    def applies_to(
        self, rules: Rules, labels: CitationLabels, content: DialogueContent, settings: ReviewSettings
    ) -> bool:
        return self._inputs == self._get_inputs(rules, labels, content, settings)

    def get_needed_claim(self, content: DialogueContent) -> dict[str, Any] | None:
        return content.claim if Violation("mention") in self._violations else None

    def get_violations(self, content: DialogueContent) -> list[Violation]:
        return [violation for violation in self._violations if not (content.claim and violation.rule == "mention")]

    def get_flags(self, content: DialogueContent, dialogue_id: int) -> list[DetectedFlag]:
        """Names utterances by the keys of `content`, and includes dialogues stored since the analysis."""
        flags = [
            flag._replace(details=flag.details | {"key": content.utterances[int(flag.details["key"])]["key"]})
            if flag.details.get("key")
            else flag
            for flag in self._flags
        ]
        if self.get_needed_claim(content):
            flags.append(DetectedFlag(Flag.Kind.MENTION_CLAIMED, content.get_keyed_claim() or {}))
        if duplicate := self._duplicate_search.find_closest(dialogue_id, threshold=self._duplicate_threshold):
            details = {"dialogue": duplicate[0], "percent": round(100 * duplicate[1])}
            flags.append(DetectedFlag(Flag.Kind.NEAR_DUPLICATE, details))
        return flags
