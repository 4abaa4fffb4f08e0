"""Saves this version's stored formats as compatibility test data. Run `python -m tests.formats.freeze` per release."""

import os
import shutil
import sqlite3
import tempfile
from contextlib import closing, suppress
from importlib.metadata import version
from pathlib import Path


def write_network_runs(directory):
    """Write a release and, for each network, a finished run and a run interrupted at a checkpoint."""
    from modeling.engine import presets
    from modeling.engine.selftest.fixtures import generate_colour_dialogues, write_release
    from tests.support.releases import run_tiny_benchmark

    def interrupt_at_checkpoint(event):
        if event.get("checkpoint") == 30:
            raise InterruptedError

    release = write_release(directory / "release", generate_colour_dialogues(1400), held_out=60)
    presets.CHECKPOINT_INTERVAL_SECONDS["tiny"] = 0
    for model in ("gru", "transformer"):
        run_tiny_benchmark(release, directory / model, model, with_doc=True)
        with suppress(InterruptedError):
            run_tiny_benchmark(
                release, directory / f"{model}-interrupted", model, with_doc=True, on_event=interrupt_at_checkpoint
            )


def main():
    home = Path(tempfile.mkdtemp())
    os.environ.update(DUOLOGUE_HOME=str(home), DATABASE_URL="", REDIS_URL="")
    from duologue.site.startup import open_database

    open_database()
    from corpus.search.indexing import index_texts
    from duologue.site.backup.saving import save_backup
    from duologue.tracker import Tracker
    from tests.support.documents import build_manual, build_markdown
    from tests.support.projects import import_files, make_cast
    from tests.support.site import populate_project

    cast = populate_project(make_cast()).cast
    *blocks, (level, text) = build_manual()
    for last_text in (text, f"{text}此条已修订。"):  # the second edition supersedes a passage
        import_files(cast.elsewhere, {"manual.md": build_markdown([*blocks, (level, last_text)])}, topic="technology")
    index_texts(cast.project, Tracker())
    output_directory = Path(__file__).parent / version("duologue")
    output_directory.mkdir()
    save_backup(output_directory / "backup.zip", Tracker())
    shutil.copytree(home / "files", home / "snapshot/files")
    with closing(sqlite3.connect(home / "duologue.sqlite3")) as database:
        database.execute("VACUUM INTO ?", [str(home / "snapshot/duologue.sqlite3")])
    shutil.make_archive(str(output_directory / "home"), "zip", home / "snapshot")
    write_network_runs(home / "runs")
    shutil.make_archive(str(output_directory / "runs"), "zip", home / "runs")
    shutil.rmtree(home)


if __name__ == "__main__":
    main()
