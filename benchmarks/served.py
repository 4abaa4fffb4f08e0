"""A served run's request rate against a server with a fixed latency, as a share of the ideal rate."""

import json
import time

from benchmarks import support
from modeling.engine.selftest.fixtures import write_release
from tests.support.model_server import build_answer, serve_model


def main():
    args = support.parse_options(__doc__, dialogues=150, concurrency=16, latency=0.05)
    times = []

    def respond(request):
        times.append(time.perf_counter())
        time.sleep(args.latency)
        return build_answer("是啊，我也看了那场比赛。")

    with support.temporary_installation() as site, serve_model(respond) as server:
        lines = support.write_corpus(site.home / "corpus.jsonl", 2 * args.dialogues + 1).read_bytes().splitlines()
        write_release(site.home / "release", list(map(json.loads, lines)), held_out=args.dialogues)
        options = ["--endpoint", server.url, "--checkpoint", "my-model", "--concurrency", args.concurrency]
        record = site.json(
            "benchmark", "run", "release", "--model", "served", "--with-doc", "--no-bertscore", "--out", "run", *options
        )
    rate = len(times) / (times[-1] + args.latency - times[0])
    results = {
        "requests": len(times),
        "requests_per_second": round(rate),
        "percent_of_ideal": round(100 * rate * args.latency / args.concurrency, 1),
        "run_seconds": record["seconds"],
    }
    support.print_results(results, args.json)


if __name__ == "__main__":
    main()
