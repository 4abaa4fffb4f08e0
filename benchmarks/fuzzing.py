"""Fuzzes one reader with atheris, which you install with pip. A finding is written to the working directory."""

import random
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris

from benchmarks import support


def load_readers():
    with atheris.instrument_imports(
        include=["duologue.files", "duologue.accounts.roster_files", "corpus", "annotation.review"]
    ):
        from annotation.review.delivery_files import read_delivery
        from corpus.articles.parsing import ArticleParser, ImportOptions
        from corpus.articles.readers import read_records
        from corpus.formats import detect_corpus_format
        from duologue.accounts.roster_files import read_roster
        from modeling.engine.data import Pair
        from modeling.reply_files import read_ordered_replies

    def read_corpus(files):
        corpus_format, data_files = detect_corpus_format(files)
        return list(corpus_format.read(data_files))

    return {
        "articles": lambda files: [list(ArticleParser(ImportOptions()).parse(read_records(file))) for file in files],
        "corpus": read_corpus,
        "delivery": read_delivery,
        "people": lambda files: [read_roster(file) for file in files],
        "replies": lambda files: [read_ordered_replies(file, [Pair("d", 1, "a", [], "")]) for file in files],
    }


def main():
    args = support.parse_options(__doc__, reader="articles", seconds=600)
    from duologue.site.startup import start_django

    start_django()
    read_files = load_readers()[args.reader]
    from duologue.errors import BadInput
    from duologue.files.sources import apply_encoding, build_memory_source, expand_archives
    from tests.site.test_hostile_input import SAMPLES, mutate_bytes

    # Each workbook starts a process, and its parser is a library's.
    samples = {name: content for name, content in SAMPLES[args.reader].items() if not name.endswith(".xlsx")}
    names = list(samples)

    def read_input(data):
        """The first byte selects the file's name. Detection is a library's too, so the encoding is given."""
        source = build_memory_source(names[data[0] % len(names) if data else 0], data[1:])
        with suppress(BadInput), expand_archives(apply_encoding([source], "utf-8")) as files:
            read_files(files)

    def mutate_input(data, max_size, seed):
        if seed % 2:
            return atheris.Mutate(data, max_size)
        return (data[:1] + mutate_bytes(data[1:], random.Random(seed)))[:max_size]

    with tempfile.TemporaryDirectory() as seed_directory:
        for index, content in enumerate(samples.values()):
            Path(seed_directory, str(index)).write_bytes(bytes([index]) + content)
        options = [f"-max_total_time={args.seconds}", "-timeout=20", f"-artifact_prefix={args.reader}-"]
        atheris.Setup([sys.argv[0], seed_directory, *options], read_input, custom_mutator=mutate_input)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
