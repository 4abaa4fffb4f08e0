"""A pretrained model's run with the article, beside a batched transformers script. The run also scores its replies.

The replies are comparable only where the device has no bf16, since the script uses fp32.
"""

import json
import sys
import tempfile
from pathlib import Path

from benchmarks import support
from modeling.engine import hub
from modeling.engine.data import open_release
from modeling.engine.presets import LANGUAGE_MODEL_RECIPES
from modeling.engine.prompts import build_prompt, extract_reply
from modeling.engine.run_directory import read_run
from modeling.engine.selftest.fixtures import write_release


def main():
    args = support.parse_options(__doc__, checkpoint="HuggingFaceTB/SmolLM2-135M-Instruct", dialogues=1, no_peer=False)
    checkpoint = hub.fetch_model_directory(args.checkpoint)
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        corpus = support.write_corpus(directory / "corpus.jsonl", 3 * args.dialogues)
        records = list(map(json.loads, corpus.read_bytes().splitlines()))
        release = write_release(directory / "release", records, held_out=args.dialogues)
        command = [sys.executable, "-m", "modeling.engine", release, "--model", "pretrained", "--with-doc"]
        command += ["--checkpoint", checkpoint, "--no-bertscore", "--out", directory / "run"]
        run_stats, _output = support.measure_command(command)
        run = read_run(directory / "run")
        replies = [row["reply"] for row in run.read_rows()]
        pairs = open_release(release).read_pairs("test")
        results = {
            "pairs": len(pairs),
            "article_characters": len(pairs[0].article_text),
            "device": run.record["device"],
            "duologue": run_stats,
        }
        if not args.no_peer:
            max_characters = LANGUAGE_MODEL_RECIPES["small"].characters
            prompts = [build_prompt(pair, "zh", with_doc=True, max_characters=max_characters) for pair in pairs]
            (directory / "prompts.json").write_text(json.dumps(prompts))
            script = Path(__file__).parent / "peers/batched_generation.py"
            peer_stats, output = support.measure_command(
                [sys.executable, script, checkpoint, directory / "prompts.json"]
            )
            peer_replies = [extract_reply(text.rstrip("\ufffd"), "zh") for text in json.loads(output)]
            results |= {
                "peer": peer_stats,
                "ratio": round(peer_stats["seconds"] / run_stats["seconds"], 2),
                "equal_reply_count": sum(map(str.__eq__, replies, peer_replies, strict=True)),
            }
    support.print_results(results, args.json)


if __name__ == "__main__":
    main()
