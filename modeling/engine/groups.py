"""A run's scores for each team, topic, origin or writer of the test dialogues."""

from collections import defaultdict
from typing import Any

import numpy as np

from duologue.errors import BadInput
from modeling.engine.data import Release
from modeling.engine.faithfulness import FaithfulnessScorer
from modeling.engine.messages import Message
from modeling.engine.metrics import summarize_tallies
from modeling.engine.run_directory import tally_reply_rows
from modeling.engine.run_logger import RunLogger


def get_pair_groups(release: Release, group_by: str) -> list[str]:
    """The group of each test pair, or "". A pair's team and writer are those of its reply."""
    groups: list[Any] = []
    for dialogue in release.read_dialogues("test"):
        if group_by in ("team", "origin") and "origin" not in dialogue:
            raise BadInput(Message.NO_PROVENANCE)
        value = dialogue["article"]["topic"] if group_by == "topic" else dialogue.get("origin")
        for utterance in dialogue["utterances"][1:]:
            by_reply = {
                "team": dialogue.get("teams", {}).get(utterance["speaker"], ""),
                "writer": utterance.get("written_by", "human"),
            }
            groups.append(by_reply.get(group_by, value))
    return groups


def score_groups(
    release: Release, pair_groups: list[str], rows: list[dict[str, Any]], record: dict[str, Any]
) -> dict[str, dict[str, Any]]:
    """`rows` are the run's replies. Perplexity and `contradiction_rate` need their models, and are None."""
    rows_by_group = defaultdict(list)
    for group, row in zip(pair_groups, rows, strict=True):
        rows_by_group[group].append(row)
    # Each group is tallied alone, since DISTINCT is no sum.
    tallies = np.stack([tally_reply_rows(group_rows, record).sum(axis=1) for group_rows in rows_by_group.values()], 1)
    index_by_group = {group: index for index, group in enumerate(rows_by_group)}
    faithfulness = FaithfulnessScorer(release, [[row["reply"] for row in rows]], RunLogger())
    faithfulness.regroup([index_by_group[group] for group in pair_groups])
    faithfulness.add_grounding(tallies)
    return {
        group: {"pairs": len(rows_by_group[group]), **summarize_tallies(tallies[0, [index_by_group[group]]])}
        for group in sorted(rows_by_group)
    }
