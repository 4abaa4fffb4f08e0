"""Scores replies against references. BERTScore needs PyTorch and its model; the other metrics work without them."""

from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from duologue.errors import BadInput
from modeling.engine.hub import report_downloads
from modeling.engine.memory import report_out_of_memory
from modeling.engine.messages import Message
from modeling.engine.metrics import Tallies, compute_tallies, get_metrics_signature, summarize_tallies
from modeling.engine.run_logger import RunLogger


class ScoringResult(NamedTuple):
    tallies: Tallies  # [systems, groups, columns]
    bert_scores: NDArray[np.float64] | None  # [systems, pairs, 3]: precision, recall and F
    signatures: dict[str, str | None]

    @property
    def summary(self) -> dict[str, Any]:
        """The first system's scores, for a run's record."""
        return {"metrics": summarize_tallies(self.tallies[0]), **self.signatures}


def require_packages(packages: Sequence[str], feature_name: str) -> None:
    missing_packages = [name for name in packages if not find_spec(name)]
    if missing_packages:
        raise BadInput(Message.MISSING_PACKAGES % {"feature": feature_name, "packages": " and ".join(missing_packages)})


def score_replies(
    replies_by_system: Sequence[Sequence[str]],
    references: Sequence[str],
    *,
    language: str,
    bertscore: bool,
    logger: RunLogger,
    groups: Sequence[str] | None = None,
) -> ScoringResult:
    logger.report_progress("scoring")
    bert_scores = None
    bert_signature = None
    failure_message = None
    if bertscore:
        try:
            require_packages(["torch", "transformers"], "BERTScore")
            from modeling.engine.bertscore import BertScorer
            from modeling.engine.hardware import select_device

            with report_downloads(logger), report_out_of_memory():
                scorer = BertScorer(language, select_device())
            bert_scores = scorer.score(replies_by_system, references, logger).round(4)
            bert_signature = scorer.signature
        except BadInput as error:
            failure_message = str(error)
            logger.log(failure_message)
    tallies = compute_tallies(replies_by_system, references, language=language, groups=groups, bert_scores=bert_scores)
    signatures = {
        "signature": get_metrics_signature(language),
        "bertscore_signature": bert_signature,
        "bertscore_failure": failure_message,
    }
    return ScoringResult(tallies, bert_scores, signatures)
