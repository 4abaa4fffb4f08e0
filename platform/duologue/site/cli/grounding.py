from pathlib import Path
from typing import Any

import click

from duologue.errors import BadInput
from duologue.site.cli import common


def _format_result(result: dict[str, Any]) -> str:
    utterances = result["utterances"]
    citing_count = sum(bool(utterance["citations"]) for utterance in utterances)
    conflicts = [
        f"[{index}] {conflict['utterance_value']} != {conflict['article_value']}"
        for index, utterance in enumerate(utterances)
        for conflict in utterance["conflicts"] or ()
    ]
    return f"{result['id']}\t{citing_count} of {len(utterances)} cite\t{'; '.join(conflicts) or 'no conflict'}"


@click.group()
def grounding() -> None:
    """Find what utterances rest on."""


@grounding.command()
@click.argument("file", type=click.Path(path_type=Path, dir_okay=False))
@common.encoding_option
@common.json_option
def check(file: Path, encoding: str, as_json: bool) -> None:
    """Give each utterance of a file in Duologue's format its citations, support score and conflicts."""
    from duologue.site.startup import start_django

    start_django()
    from corpus.dialogues.grounding_checks import check_file
    from duologue.files.sources import apply_encoding, iter_path_sources

    results = list(check_file(apply_encoding(iter_path_sources([file]), encoding)[0]))
    if not results:
        raise BadInput(f"{file} contains no dialogues.")
    common.print_list(results, as_json, _format_result)
