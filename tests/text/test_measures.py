import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from sacrebleu.metrics import BLEU

from duologue.text.bleu import compute_bleu, count_ngram_matches
from duologue.text.copy_rate import count_copied_units
from duologue.text.overlap import ArticleIndex, count_covered_units
from duologue.text.units import split_units

WORDS = st.lists(st.sampled_from(["我", "你", "好", "a", "b", "。"]), max_size=8)


def compute_sacrebleu_score(hypotheses, references, order):
    hypothesis_lines = list(map(" ".join, hypotheses))
    reference_lines = list(map(" ".join, references))
    return BLEU(max_ngram_order=order, tokenize="none").corpus_score(hypothesis_lines, [reference_lines]).score


@given(st.lists(st.tuples(WORDS, WORDS), min_size=1, max_size=6))
def test_bleu_matches_sacrebleu(pairs):
    hypotheses, references = map(list, zip(*pairs, strict=True))
    counts = count_ngram_matches(hypotheses + references, range(len(pairs)), range(len(pairs), 2 * len(pairs))).sum(
        axis=0
    )
    for order in (1, 2):
        assert compute_bleu(counts, order) == pytest.approx(
            compute_sacrebleu_score(hypotheses, references, order), abs=1e-9
        )


TEXT = st.lists(
    st.sampled_from([*"甲乙國国《》， \n\u200b…𠮷", "甲乙甲乙", "《甲乙》", "ab", "Ａb", "ba", "7", "℃"]), max_size=25
).map("".join)


@given(st.lists(st.tuples(TEXT, st.lists(TEXT, max_size=4)), min_size=1, max_size=3))
@example([("", ["℃"])])
def test_copied_unit_counts_match_the_article_index(groups):
    expected = []
    for article, utterances in groups:
        index = ArticleIndex(article)
        for text in utterances:
            encoded = index.join_phrases(index.encode_units(split_units(text)))
            expected.append((len(encoded), count_covered_units(index.find_shared_ngrams(encoded, 4), 4)))
    assert list(zip(*(counts.tolist() for counts in count_copied_units(groups)), strict=True)) == expected
