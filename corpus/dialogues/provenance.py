"""Who wrote a dialogue, for which team, and how it was reviewed."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from corpus.models import Dialogue, ExternalAuthor, ExternalAuthorship, Verdict
from duologue.accounts.models import Project
from duologue.database import InArray

REVIEWED, BATCH, IMPORTED = "reviewed", "batch", "imported"


def set_external_authors(dialogue: Dialogue, names_by_speaker: Mapping[str, str], *, replace: bool = True) -> None:
    """A speaker that is not named keeps its author. The caller holds the project's lock."""
    for speaker, name in names_by_speaker.items():
        author = ExternalAuthor.objects.get_or_create(project_id=dialogue.project_id, team=dialogue.team, name=name)[0]
        save = ExternalAuthorship.objects.update_or_create if replace else ExternalAuthorship.objects.get_or_create
        save(dialogue=dialogue, speaker=speaker, defaults={"author": author})


def get_speaker_teams(origin: str, team_id: int | None, partner_team_id: int | None) -> dict[str, int]:
    """A supplier writes both speakers."""
    team_ids = {"A": team_id, "B": team_id if origin == Dialogue.Origin.DELIVERY else partner_team_id}
    return {speaker: value for speaker, value in team_ids.items() if value}


def get_review_bases(dialogue_ids: Sequence[int]) -> dict[int, str]:
    """How each of the accepted dialogues came to be accepted."""
    bases = dict.fromkeys(dialogue_ids, IMPORTED)
    verdicts = Verdict.objects.filter(in_force=True, decision=Verdict.Decision.ACCEPT).order_by()
    rows = verdicts.filter(InArray("revision__dialogue", dialogue_ids)).values_list("revision__dialogue", "basis")
    return bases | {dialogue_id: BATCH if basis == Verdict.Basis.BATCH else REVIEWED for dialogue_id, basis in rows}


def group_by_dialogue[T](rows: Iterable[tuple[int, str, T]]) -> dict[int, dict[str, T]]:
    """Takes rows of a dialogue's id, a speaker and a value."""
    grouped: dict[int, dict[str, T]] = defaultdict(dict)
    for dialogue_id, speaker, value in sorted(rows, key=lambda row: row[:2]):
        grouped[dialogue_id][speaker] = value
    return grouped


def assign_pseudonyms(prefix: str, ordered_ids: Iterable[int]) -> dict[int, str]:
    return {row_id: f"{prefix}-{number}" for number, row_id in enumerate(ordered_ids, 1)}


def get_team_pseudonyms(project: Project) -> dict[int, str]:
    """The same in every release, since no team is ever deleted."""
    return assign_pseudonyms("team", project.teams.order_by("id").values_list("id", flat=True))
