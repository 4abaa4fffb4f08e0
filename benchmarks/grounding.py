"""The accuracy and speed of citations, conflicts and support scores, in percent, on data that they were not fitted to.

Needs the public corpora of DUOLOGUE_TEST_DATA. `--split dev` gives the same figures on the data of the fit.
"""

import random
import re
import statistics
import time
from collections import defaultdict

import numpy as np
from scipy.stats import rankdata

from benchmarks import grounding_data as data
from benchmarks import support
from duologue.text.grounding import get_indexed_article, ground_utterance, ground_utterances

ARTICLE_LENGTH = 1_500


def compute_auc(scores, labels):
    labels = np.array(labels)
    positive_count = labels.sum()
    rank_sum = rankdata(scores)[labels].sum() - positive_count * (positive_count + 1) / 2
    return rank_sum / (positive_count * (len(labels) - positive_count))


def compute_percent(flags):
    flags = list(flags)
    return {"percent": round(100 * sum(flags) / len(flags), 2), "of": len(flags)}


def iterate_results(dialogues):
    for dialogue in dialogues:
        results = ground_utterances(dialogue.article, dialogue.texts)
        yield from zip(results, dialogue.citations, dialogue.conflicts, dialogue.kinds, dialogue.texts, strict=True)


def is_first_citation_gold(result, gold_spans):
    return any(start < stop and first < end for start, end in result["citations"][:1] for first, stop in gold_spans)


def measure_citations(dialogues):
    rows = [row for row in iterate_results(dialogues) if row[3] not in ("question", "guess")]
    return {
        "first_citation_is_gold": compute_percent(is_first_citation_gold(*row[:2]) for row in rows if row[1]),
        "no_citation_where_gold_has_none": compute_percent(not row[0]["citations"] for row in rows if not row[1]),
        "true_utterances_accused": compute_percent(bool(row[0]["conflicts"]) for row in rows if not row[2]),
    }


def measure_changed_numbers(dialogues, rng):
    changed = [changed for dialogue in dialogues * 3 for changed in data.change_numbers(dialogue, rng)]
    rows = list(iterate_results(dialogues))
    caught = [
        (texts[-1], bool(ground_utterance(article, texts[:-1], texts[-1])["conflicts"]))
        for article, texts, *_ in changed
    ]
    return {
        "caught": compute_percent(is_caught for _text, is_caught in caught),
        "caught_without_a_question_or_title": compute_percent(
            is_caught for text, is_caught in caught if not re.search("[?？吗《]", text)
        ),
        "true_utterances_accused": compute_percent(bool(row[0]["conflicts"]) for row in rows),
        "true_utterances_with_a_digit_accused": compute_percent(
            bool(row[0]["conflicts"]) for row in rows if re.search("[0-9]", row[4])
        ),
    }


def measure_conflicts_by_kind(dialogues):
    flags_by_kind = defaultdict(list)
    for result, _citations, _conflict, kind, _text in iterate_results(dialogues):
        flags_by_kind[kind].append(bool(result["conflicts"]))
    return {kind: f"{sum(flags)} of {len(flags)}" for kind, flags in flags_by_kind.items()}


def measure_support(rows):
    def compute_word_precision(knowledge, reply):
        knowledge_words, reply_words = (re.findall(r"\w+", text.lower()) for text in (knowledge, reply))
        return sum(word in knowledge_words for word in reply_words) / max(len(reply_words), 1)

    labels = [row[3] for row in rows]
    scores = [ground_utterance(knowledge, [message], reply)["support_score"] for knowledge, message, reply, _ in rows]
    baseline = [compute_word_precision(row[0], row[2]) for row in rows]
    return {
        "auc": round(compute_auc(scores, labels), 4),
        "word_precision_auc": round(compute_auc(baseline, labels), 4),
        "of": len(rows),
    }


def measure_milliseconds(dialogues, news):
    """Each dialogue's own article is extended with other news, so that citations and conflicts are found as usual."""
    utterance_seconds, index_seconds = [], []
    for dialogue, filler in zip(dialogues, news, strict=False):
        article = (dialogue.article + filler * 10)[:ARTICLE_LENGTH]
        start_time = time.perf_counter()
        get_indexed_article(article)
        index_seconds.append(time.perf_counter() - start_time)
        for index, text in enumerate(dialogue.texts):
            start_time = time.perf_counter()
            ground_utterance(article, dialogue.texts[:index], text)
            utterance_seconds.append(time.perf_counter() - start_time)
    return {
        "utterance_median": round(1000 * statistics.median(utterance_seconds), 3),
        "utterance_p99": round(1000 * support.compute_percentile(utterance_seconds, 0.99), 3),
        "indexing_an_article_median": round(1000 * statistics.median(index_seconds), 3),
    }


def main():
    args = support.parse_options(__doc__, split="test")
    rng = random.Random(1)
    kdconv, cases = data.load_kdconv(args.split), data.load_cases(args.split)
    news = [text for text in data.load_news()[args.split == "test" :: 2] if len(text) < ARTICLE_LENGTH]
    articles = [dialogue.article for dialogue in kdconv]
    domain_size = len(kdconv) // 3
    unrelated = {
        "kdconv_on_news": data.replace_articles(kdconv, news, rng),
        "kdconv_on_any_other_kdconv": data.replace_articles(kdconv, articles, rng),
        "kdconv_on_another_domain": [
            replaced
            for start in range(0, len(kdconv), domain_size)
            for replaced in data.replace_articles(
                kdconv[start : start + domain_size], articles[:start] + articles[start + domain_size :], rng
            )
        ],
        "prose_cases_on_other_news": data.replace_articles(cases * 5, news, rng),
    }
    results = {
        "kdconv": measure_citations(kdconv),
        "cite_an_unrelated_article": {
            name: compute_percent(bool(row[0]["citations"]) for row in iterate_results(dialogues))
            for name, dialogues in unrelated.items()
        },
        "duconv_one_number_changed": measure_changed_numbers(data.load_duconv(args.split), rng),
        "begin": measure_support(data.load_begin(args.split)),
        "prose_cases": measure_citations(cases) | {"conflicts": measure_conflicts_by_kind(cases)},
        "milliseconds": measure_milliseconds(cases + kdconv[::5], news),
    }
    support.print_results(results, args.json)


if __name__ == "__main__":
    main()
