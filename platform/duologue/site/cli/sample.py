import json
from pathlib import Path
from typing import Any

import click

from duologue.site.cli import common
from duologue.site.demo.samples import load_sample_articles, load_sample_dialogues


def _write_json_lines(path: Path, records: list[dict[str, Any]]) -> None:
    path.write_text("".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records), encoding="utf-8")


@click.command()
@common.out_option
@common.json_option
def sample(out: Path, as_json: bool) -> None:
    """Write the model-written sample data: articles.jsonl and dialogues.jsonl."""
    records_by_name = {"articles": load_sample_articles(), "dialogues": load_sample_dialogues()}
    out.mkdir(parents=True, exist_ok=True)
    for name, records in records_by_name.items():
        _write_json_lines(out / f"{name}.jsonl", records)
    common.print_result({name: len(records) for name, records in records_by_name.items()}, as_json)
