"""BERTScore beside the bert_score package. `ratio` is for the scoring alone; both are also timed as whole commands."""

import json
import random
import time
from pathlib import Path

from benchmarks import support
from modeling.engine.bertscore import BertScorer
from modeling.engine.hardware import select_device
from modeling.engine.run_logger import RunLogger


def main():
    args = support.parse_options(__doc__, pairs=1000)
    texts = random.Random(0).choices([" ".join(text.split()) for text in support.load_utterances()], k=2 * args.pairs)
    texts_by_file = {"replies": texts[: args.pairs], "references": texts[args.pairs :]}
    hardware = select_device()
    scorer = BertScorer("zh", hardware)
    start_time = time.perf_counter()
    replies, references = texts_by_file.values()
    means = scorer.score([replies], references, RunLogger())[0].mean(axis=0).tolist()
    duologue_stats = {"scoring_seconds": round(time.perf_counter() - start_time, 2), "means": means}
    with support.temporary_installation() as site:
        for name, lines in texts_by_file.items():
            (site.home / name).write_text("\n".join(lines), encoding="utf-8")
        files = [site.home / name for name in texts_by_file]
        duologue_stats |= support.measure_command(
            [*site.command, "benchmark", "score", *files, "--json"], site.environment
        )[0]
        python = support.create_peer_environment(
            "bert-score", "bert-score", *support.pin_installed("torch", "transformers")
        )
        command_stats, output = support.measure_command(
            [python, Path(__file__).parent / "peers/bert_score_means.py", *files]
        )
    peer_stats = json.loads(output) | command_stats
    results = {
        "hardware": str(hardware),
        "duologue": duologue_stats,
        "bert_score": peer_stats,
        "largest_difference": max(
            abs(mean - peer_mean) for mean, peer_mean in zip(duologue_stats["means"], peer_stats["means"], strict=True)
        ),
        "ratio": round(peer_stats["scoring_seconds"] / duologue_stats["scoring_seconds"], 2),
    }
    support.print_results(results, args.json)


if __name__ == "__main__":
    main()
