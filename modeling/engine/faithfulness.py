"""Scores replies against their article: knowledge F1, support, conflicts and contradictions."""

from collections.abc import Sequence
from itertools import chain, islice
from math import ceil
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from duologue.errors import BadInput
from duologue.text.bleu import NgramTable, count_clipped_matches
from duologue.text.grounding import get_grounding_signature, ground_replies, ground_utterances
from duologue.text.units import Span
from modeling.engine import metrics
from modeling.engine.data import Release
from modeling.engine.hub import report_downloads
from modeling.engine.memory import report_out_of_memory
from modeling.engine.messages import Message
from modeling.engine.run_logger import RunLogger
from modeling.engine.scoring import require_packages

# A larger test split is sampled: every n-th article, the same for all runs.
MAX_GROUNDED_PAIRS = 20_000
MAX_NLI_PAIRS = 5_000


class GroundedReply(NamedTuple):
    group: int  # the index of its article
    pair_index: int
    gold_knowledge: str  # the sentences that the gold reply cites
    knowledge: str  # those that the reply cites
    support_score: float
    has_conflict: bool


def _join_sentences(article_text: str, citations: Sequence[Span]) -> str:
    return " ".join(article_text[start:end] for start, end in sorted(citations))


def _ground_sample(
    dialogues: Sequence[dict[str, Any]], replies: Sequence[str], stride: int, logger: RunLogger
) -> list[GroundedReply]:
    article_ids = sorted({dialogue["article"]["id"] for dialogue in dialogues if len(dialogue["utterances"]) > 1})
    group_by_article = {article_id: group for group, article_id in enumerate(article_ids) if group % stride == 0}
    grounded = []
    end = 0
    for dialogue in dialogues:
        utterances, article = dialogue["utterances"], dialogue["article"]
        start, end = end, end + max(len(utterances) - 1, 0)
        if article["id"] not in group_by_article or not article["text"].strip() or start == end:
            continue
        logger.report_progress("scoring", start, len(replies))
        texts = [utterance["text"] for utterance in utterances]
        golds = utterances if "citations" in utterances[0] else ground_utterances(article["text"], texts)
        results = ground_replies(article["text"], texts, replies[start:end])
        for pair_index, (gold, result) in enumerate(zip(islice(golds, 1, None), results, strict=True), start):
            grounded.append(
                GroundedReply(
                    group_by_article[article["id"]],
                    pair_index,
                    _join_sentences(article["text"], gold["citations"]),
                    _join_sentences(article["text"], result["citations"]),
                    result["support_score"],
                    bool(result["conflicts"]),
                )
            )
    return grounded


def _count_knowledge_matches(replies: list[str], knowledge: list[str], language: str) -> NDArray[np.float64]:
    """Returns each pair's shared units and all its units, or zeros where `knowledge` is empty."""
    row_by_text = {text: row for row, text in enumerate(dict.fromkeys(chain(replies, knowledge)))}
    units = NgramTable(map(metrics.get_f1_tokenizer(language), row_by_text))
    reply_rows, knowledge_rows = (np.array([row_by_text[text] for text in texts]) for texts in (replies, knowledge))
    matches = count_clipped_matches(units.unigrams, reply_rows, knowledge_rows)
    return np.array([matches, units.lengths[reply_rows] + units.lengths[knowledge_rows]]) * list(map(bool, knowledge))


class FaithfulnessScorer:
    """Fills its columns of a run's tallies. The controls get only knowledge F1."""

    def __init__(self, release: Release, replies_by_system: Sequence[Sequence[str]], logger: RunLogger) -> None:
        self._language = release.language
        self._replies_by_system = replies_by_system
        self._logger = logger
        self._stride = ceil(len(replies_by_system[0]) / MAX_GROUNDED_PAIRS)
        self._grounded = _ground_sample(release.read_dialogues("test"), replies_by_system[0], self._stride, logger)

    def regroup(self, group_by_pair: Sequence[int]) -> None:
        """For tallies whose groups are not the articles."""
        self._grounded = [row._replace(group=group_by_pair[row.pair_index]) for row in self._grounded]

    @staticmethod
    def _set_column(tallies: metrics.Tallies, column: int, rows: Sequence[GroundedReply], values: Any) -> None:
        tallies[:, column] = np.bincount([row.group for row in rows], values, len(tallies))

    def add_grounding(self, tallies: metrics.Tallies) -> dict[str, Any]:
        """`tallies` is [systems, articles, columns]. Returns fields for the run's record."""
        rows = self._grounded
        if rows:
            knowledge = [row.gold_knowledge for row in rows]
            for system_tallies, replies in zip(tallies, self._replies_by_system, strict=True):
                counts = _count_knowledge_matches([replies[row.pair_index] for row in rows], knowledge, self._language)
                self._set_column(system_tallies, metrics.KNOWLEDGE_MATCHES, rows, counts[0])
                self._set_column(system_tallies, metrics.KNOWLEDGE_UNITS, rows, counts[1])
            for column, values in (
                (metrics.GROUNDED_PAIRS, None),
                (metrics.CITING, [bool(row.knowledge) for row in rows]),
                (metrics.SUPPORT, [row.support_score * bool(row.knowledge) for row in rows]),
                (metrics.CONFLICTS, [row.has_conflict for row in rows]),
            ):
                self._set_column(tallies[0], column, rows, values)
        return {"grounding_signature": get_grounding_signature(), "grounded_pairs": len(rows)}

    def add_contradictions(self, tallies: metrics.Tallies, *, is_enabled: bool) -> dict[str, Any]:
        """Like `add_grounding`. Without the NLI model, the record has the reason."""
        stride = self._stride * ceil(max(len(self._grounded), 1) / MAX_NLI_PAIRS)
        rows = [row for row in self._grounded if row.group % stride == 0]
        try:
            if not rows or not is_enabled:
                raise BadInput(Message.MODEL_SCORES_OFF if rows else Message.NO_ARTICLE_TEXT)
            require_packages(["torch", "transformers"], "contradiction_rate")
            from modeling.engine.contradiction import ContradictionDetector
            from modeling.engine.hardware import select_device

            with report_downloads(self._logger), report_out_of_memory():
                detector = ContradictionDetector(select_device())
                pairs = [(row.knowledge, self._replies_by_system[0][row.pair_index]) for row in rows]
                contradictions = detector.find_contradictions({pair for pair in pairs if pair[0]}, self._logger)
        except BadInput as error:
            return {"contradiction_signature": None, "contradiction_failure": str(error)}
        self._set_column(tallies[0], metrics.NLI_PAIRS, rows, None)
        self._set_column(tallies[0], metrics.CONTRADICTIONS, rows, [pair in contradictions for pair in pairs])
        return {"contradiction_signature": detector.signature, "contradiction_failure": None}
