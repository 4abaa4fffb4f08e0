"""Imports articles and a corpus, beside pandas scripts, and measures rooms while an import runs."""

import asyncio
import csv
import random
import tempfile
from pathlib import Path

import orjson

from benchmarks import chat, support

PEERS_DIRECTORY = Path(__file__).parent / "peers"
SET_BLOCK_LIST = """
from pathlib import Path
from corpus.models import ArticleSettings
from duologue.accounts.models import Project
project, _ = Project.objects.get_or_create(name="default")
ArticleSettings.objects.update_or_create(project=project, defaults={{"block_list": Path({path!r}).read_text("utf-8")}})
"""


def write_articles(path, count):
    """Half have no label, and one in fifty is a reprint."""
    rng = random.Random(0)
    recent_articles = []
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["title", "label", "date", "text"])
        for number in range(count):
            is_reprint = recent_articles and rng.random() < 0.02
            label, text = rng.choice(recent_articles) if is_reprint else support.generate_article(rng)
            recent_articles = [*recent_articles[-500:], (label, text)]
            writer.writerow(
                [text[:16], label if number % 2 else "", "2019-10-01", text + "（转载）" * bool(is_reprint)]
            )
    return path


def generate_block_list(count):
    """Terms of common characters, which partly match most texts."""
    rng = random.Random(0)
    characters = [character for character in support.generate_article(rng)[1] if character.isalpha()]
    return "\n".join("".join(rng.choices(characters, k=5)) for _ in range(count))


def time_import(kind, path, database, block_list=""):
    with support.temporary_installation(database) as site:
        site.run("articles", "list")  # creates the database
        if block_list:
            terms_path = path.with_name("terms.txt")
            terms_path.write_text(block_list, encoding="utf-8")
            site.run("shell", "-c", SET_BLOCK_LIST.format(path=str(terms_path)))
        stats, output = support.measure_command([*site.command, kind, "import", path, "--json"], site.environment)
    counts = orjson.loads(output)
    return stats | {key: counts[key] for key in ("read", "accepted", "dialogues", "utterances") if key in counts}


def measure_rooms_during_import(path, database):
    with support.temporary_installation(database) as site:
        seats = chat.serve_rooms(site, 50)
        import_process = site.start("articles", "import", path, "--project", "import")

        def is_import_finished():
            return import_process.poll() is not None

        return asyncio.run(chat.measure_latency(seats, interval=1, seconds=600, should_stop=is_import_finished))


def main():
    args = support.parse_options(__doc__, articles=65_000, dialogues=20_000, database="", no_peer=False, no_rooms=False)
    with tempfile.TemporaryDirectory() as temp_directory:
        news = write_articles(Path(temp_directory, "news.csv"), args.articles)
        corpus = support.write_corpus(Path(temp_directory, "corpus.jsonl"), args.dialogues)
        results = {
            "articles": time_import("articles", news, args.database),
            "articles_with_block_list": time_import("articles", news, args.database, generate_block_list(50_000)),
            "corpus": time_import("corpus", corpus, args.database),
        }
        if not args.no_rooms:
            results["rooms_during_import"] = measure_rooms_during_import(news, args.database)
        if not args.no_peer:
            python = support.create_peer_environment("pandas", "pandas", "scikit-learn", "rensa")
            for kind, path in (("articles", news), ("corpus", corpus)):
                peer_stats, _output = support.measure_command(
                    [python, PEERS_DIRECTORY / f"ingest_{kind}.py", path, Path(temp_directory, kind)]
                )
                results[kind] |= {
                    "peer": peer_stats,
                    "ratio": round(peer_stats["seconds"] / results[kind]["seconds"], 2),
                }
            results["ratio"] = results["articles"]["ratio"]
    support.print_results(results, args.json)


if __name__ == "__main__":
    main()
