"""`benchmark compare` on two runs with 10,000 resamples, beside sacrebleu's paired bootstrap of BLEU alone."""

import json
import sys
from pathlib import Path

from benchmarks import support
from duologue.text.words import get_tokenizer


def main():
    args = support.parse_options(__doc__, pairs=5000)
    with support.temporary_installation() as site:
        site.json("corpus", "import", support.write_corpus(site.home / "corpus.jsonl", args.pairs * 4 // 19))
        site.json("release", "create", "--out", "release", "--held-out-percent", 25)
        tokenize = get_tokenizer("zh")
        for model in ("bm25", "random"):
            record = site.json("benchmark", "run", "release", "--model", model, "--no-bertscore", "--out", model)
            rows = list(map(json.loads, (site.home / model / "replies.jsonl").read_bytes().splitlines()))
            for name, key in ((model, "reply"), ("gold", "gold")):
                lines = "".join(" ".join(tokenize(row[key])) + "\n" for row in rows)
                (site.home / f"{name}.txt").write_text(lines, encoding="utf-8")
        gold, *systems = (site.home / f"{name}.txt" for name in ("gold", "bm25", "random"))
        duologue_stats = support.measure_command(
            [*site.command, "benchmark", "compare", site.home / "bm25", site.home / "random"]
        )[0]
        options = ["--paired-bs", "--paired-bs-n", 10_000, "--tokenize", "none", "--quiet", "--format", "text"]
        peer_stats = support.measure_command(
            [Path(sys.executable).with_name("sacrebleu"), gold, "-i", *systems, *options]
        )[0]
    results = {"pairs": record["pairs"]["test"], "duologue": duologue_stats, "sacrebleu": peer_stats}
    support.print_results(results | {"ratio": round(peer_stats["seconds"] / duologue_stats["seconds"], 1)}, args.json)


if __name__ == "__main__":
    main()
