"""How often each flag fires on public corpora, the recall of content flags, and what they cost a delivery."""

import json
import random
import time
from collections import Counter, defaultdict
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from unittest.mock import patch

from benchmarks import support
from tests.support.data import PUBLIC_DATA

_CASES_PATH = Path(__file__).parent / "flag_cases/test.jsonl"
_KINDS = (
    "near_duplicate personal_data high_copy_rate padding "
    "abusive_language language_mismatch task_reference generated_text repeated_template"
)


def compute_recall():
    """On model-written, model-labelled utterances. For `clean` ones, it counts those without any flag."""
    from annotation.content_flags import find_content_flags

    outcomes = defaultdict(list)
    for case in map(json.loads, _CASES_PATH.read_bytes().splitlines()):
        kinds = {flag.kind for flag in find_content_flags("", {"0": case["text"]}, language=case["language"])}
        outcomes[case["kind"]].append(case["kind"] in (kinds or {"clean"}))
    return {kind: {"right": sum(values), "cases": len(values)} for kind, values in outcomes.items()}


def time_delivery(path, has_flags):
    from annotation.review.deliveries import import_delivery
    from duologue.accounts.models import Project
    from duologue.files.sources import iter_path_sources
    from duologue.tracker import Tracker

    project = Project.objects.create(name="benchmark")
    with ExitStack() as stack:
        for name in () if has_flags else ("analysis.find_content_flags", "deliveries.flag_templates"):
            stack.enter_context(patch(f"annotation.review.{name}", lambda *args, **options: []))
        start_time = time.perf_counter()
        import_delivery(project=project, sources=iter_path_sources([Path(path)]), tracker=Tracker())
        return time.perf_counter() - start_time


def measure_delivery_overhead(dialogue_count):
    seconds = defaultdict(list)
    for has_flags in 3 * (True, False):
        with support.temporary_installation() as site:
            path = str(support.write_corpus(site.home / "delivery.jsonl", dialogue_count))
            seconds[has_flags].append(
                support.call_in_installation(site, "benchmarks.flags.time_delivery", path, has_flags)
            )
    with_flags, without_flags = median(seconds[True]), median(seconds[False])
    return {
        "seconds": round(with_flags, 2),
        "seconds_without_flags": round(without_flags, 2),
        "added_percent": round(100 * (with_flags / without_flags - 1), 1),
    }


def compute_flag_rates():
    from annotation.content_flags import find_content_flags
    from annotation.content_flags.templates import find_templates, hash_turns
    from annotation.flags import compute_speaker_stats, find_flags
    from annotation.review.submission import get_dialogue_rules
    from annotation.rules import Rules
    from annotation.thresholds import FlagSettings
    from corpus.dialogues.masking import get_keyed_texts
    from corpus.dialogues.near_duplicates import NearDuplicateSearch
    from corpus.models import Dialogue

    counts = Counter()
    rng = random.Random(0)
    dialogues = list(
        Dialogue.objects.select_related("article", "project").prefetch_related("revisions").order_by("article")
    )
    for dialogue in dialogues:
        rules = get_dialogue_rules(dialogue)
        utterances = dialogue.revision.records
        flags = find_flags(rules, "", utterances, compute_speaker_stats(rules, utterances), FlagSettings())
        texts = get_keyed_texts(dialogue.revision)
        content_flags = find_content_flags(dialogue.article.full_text, texts, language=dialogue.project.language)
        counts.update({flag.kind for flag in (*flags, *content_flags)})
        counts["near_duplicate"] += bool(
            NearDuplicateSearch(dialogue.project_id, utterances).find_closest(dialogue.pk, threshold=0.5)
        )
        rules_by_name = {"mentions_own_article": rules}
        if dialogue.project.language == "zh":
            rules_by_name["mentions_unrelated_news"] = Rules(support.generate_article(rng)[1], rules.settings)
        for name, article_rules in rules_by_name.items():
            counts[name] += any(
                article_rules.find_mentions(article_rules.tokenize(utterance["text"])) for utterance in utterances
            )
    hashes = {dialogue.pk: hash_turns(row["text"] for row in dialogue.revision.utterances) for dialogue in dialogues}
    counts["repeated_template"] = len(list(find_templates(hashes, hashes)))
    kinds = dict.fromkeys([*_KINDS.split(), *counts])
    return {
        "dialogues": len(dialogues),
        "percent": {kind: round(100 * counts[kind] / len(dialogues), 1) for kind in kinds},
    }


def main():
    args = support.parse_options(__doc__, dialogues=1000)
    results = {}
    for name in ("kdconv", "cmu-dog.zip", "duconv"):
        with support.temporary_installation() as site:
            site.json("corpus", "import", PUBLIC_DATA / name)
            results[name] = support.call_in_installation(site, "benchmarks.flags.compute_flag_rates")
    results["recall"] = compute_recall()
    results["delivery"] = measure_delivery_overhead(args.dialogues)
    support.print_results(results, args.json)


if __name__ == "__main__":
    main()
