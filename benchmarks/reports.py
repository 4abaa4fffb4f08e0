"""`corpus report` with nothing cached beside a jieba and sacrebleu script; then the report page, and releases."""

import time
from pathlib import Path

import httpx
import orjson

from benchmarks import support


def measure_report_page_ms(site, sample_count=20):
    """Returns the report page's p95 latency in ms. Discards a dialogue before each request, so no response repeats."""
    session = support.call_in_installation(site, "benchmarks.seeding.create_admin_session")
    server = site.serve("--no-workers")
    url = f"http://127.0.0.1:{server.port}/p/1/report/"
    durations = []
    distinct_responses = set()
    with httpx.Client(cookies={"duologue_session": session}, trust_env=False, timeout=60) as client:
        client.get(url)
        for _ in range(sample_count):
            support.call_in_installation(site, "benchmarks.seeding.discard_one_dialogue")
            start_time = time.perf_counter()
            response = client.get(url)
            durations.append(time.perf_counter() - start_time)
            distinct_responses.add(response.text.partition('id="statistics"')[2])
    assert len(distinct_responses) == sample_count
    return round(1000 * support.compute_percentile(durations, 0.95))


def main():
    args = support.parse_options(__doc__, dialogues=20_000, database="", no_peer=False)
    with support.temporary_installation(args.database) as site:
        corpus = support.write_corpus(site.home / "corpus.jsonl", args.dialogues)
        site.json("corpus", "import", corpus)

        def time_command(*arguments):
            return support.measure_command([*site.command, *arguments, "--json"], site.environment)

        report_stats, output = time_command("corpus", "report")
        report = orjson.loads(output)
        scores = {
            section: [report[section]["bleu1"], report[section]["bleu2"]] for section in ("similarity", "variability")
        }
        results = {
            "report": report_stats | scores,
            "report_again": time_command("corpus", "report")[0],
            # Above 25,000 dialogues the page serves the last computed report, which pages.py times.
            "page_p95_ms": measure_report_page_ms(site) if args.dialogues <= 25_000 else None,
        }
        support.call_in_installation(site, "benchmarks.seeding.delete_article_counts")
        results["release"] = time_command("release", "create", "--out", site.home / "own")[0]
        format_options = ["--format", "naturalconv", "--format", "parquet", "--format", "chat"]
        results["next_release_in_all_formats"] = time_command(
            "release", "create", "--out", site.home / "all", *format_options
        )[0]
        if not args.no_peer:
            script = Path(__file__).parent / "peers/report_tables.py"
            peer_stats, output = support.measure_command(
                [support.create_peer_environment("jieba", "jieba", "sacrebleu"), script, corpus]
            )
            results["peer"] = peer_stats | {section: orjson.loads(output)[section] for section in scores}
            results["ratio"] = round(peer_stats["seconds"] / report_stats["seconds"], 1)
    support.print_results(results, args.json)


if __name__ == "__main__":
    main()
