"""The control systems. They understand nothing, so a system that scores below one has shown nothing on that metric."""

from collections.abc import Sequence

import numpy as np

from duologue.text.bleu import NgramTable, count_clipped_matches
from modeling.engine.data import Pair, Release
from modeling.engine.metrics import get_f1_tokenizer

_SAMPLED_DIALOGUES = 200
_MAX_CANDIDATES = 1000
_MAX_REFERENCES = 200


def select_constant_reply(release: Release) -> str:
    """The reply in a sample of the train split that has the highest F1 against the sample."""
    replies = release.sample_replies("train", _SAMPLED_DIALOGUES) or [""]
    replies = replies[:: -(-len(replies) // _MAX_CANDIDATES)]
    units = NgramTable(map(get_f1_tokenizer(release.language), replies))
    reference_rows = np.arange(0, len(replies), -(-len(replies) // _MAX_REFERENCES))
    candidate_rows = np.repeat(np.arange(len(replies)), len(reference_rows))
    matches = count_clipped_matches(units.unigrams, candidate_rows, np.tile(reference_rows, len(replies)))
    mean_matches = matches.reshape(len(replies), -1).mean(axis=1)
    return replies[int(np.argmax(mean_matches / (units.lengths + units.lengths[reference_rows].mean() + 1e-9)))]


def get_echo_replies(pairs: Sequence[Pair]) -> list[str]:
    return [pair.context[-1] for pair in pairs]


def get_control_replies(release: Release, pairs: Sequence[Pair]) -> list[list[str]]:
    """In the order of `CONTROLS`."""
    return [[select_constant_reply(release)] * len(pairs), get_echo_replies(pairs)]
