"""Creates a study: samples the items of each source and copies them, so that later edits do not affect the study."""

import random
from collections import defaultdict
from collections.abc import Sequence
from math import comb
from typing import Any

import orjson
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _

from corpus.availability import get_usable_dialogues
from corpus.models import Authorship, Dialogue
from corpus.releases.contents import load_masked_transcripts, snapshot_entries
from duologue.accounts.access import Access, get_administered_projects, get_project_members
from duologue.accounts.models import Membership, Project, User
from duologue.errors import BadInput
from duologue.text.turns import Utterance
from modeling.models import Entry, Item, Run, Source, Study
from modeling.runs.replies import get_dialogue_name, get_usable_pair_indexes, read_reply_rows
from modeling.studies.drafts import SampledItem, Samples, StudyDesign, draft_pairs, draft_single_items

MAX_ITEMS_PER_SOURCE, MAX_RATERS_PER_ITEM, MAX_SOURCES, MAX_PAIRWISE_ITEMS = 1000, 10, 20, 10_000


def create_dialogue_study(*, access: Access, projects: Sequence[Project], design: StudyDesign) -> Study:
    if not set(projects) <= set(get_administered_projects(access.user)):
        raise BadInput(_("You must be an admin of every project in the study."))
    if len({project.language for project in projects}) > 1:
        raise BadInput(_("The projects must have one language, or raters could tell them apart."))
    _check_design(access, projects, design)
    sources = [(Source(name=project.name), _sample_dialogues(project, design)) for project in projects]
    kind = Study.Kind.DIALOGUE_PAIRS if design.questions else Study.Kind.NATURALNESS
    return _create_study(access, kind, projects[0].language, sources, design)


def create_reply_study(*, access: Access, runs: Sequence[Run], design: StudyDesign) -> Study:
    if len({run.release_id for run in runs}) > 1:
        raise BadInput(_("The runs must be on one release, so that they reply to the same contexts."))
    _check_design(access, runs, design)
    pair_indexes = _sample_population(get_usable_pair_indexes(runs[0]), design)
    if not pair_indexes:
        raise BadInput(_("Every test dialogue of this release is out of use."))
    dialogue_names = [get_dialogue_name(row["id"]) for row in read_reply_rows(runs[0], pair_indexes)]
    dialogues = access.project.dialogues.filter(name__in=dialogue_names)
    author_ids = _get_author_ids(dialogues)
    dialogue_ids = dict(dialogues.values_list("name", "id"))

    def build_sample(dialogue_name: str, row: dict[str, Any]) -> SampledItem:
        utterances: list[Utterance] = [
            {"speaker": str(is_replier), "text": text}
            for is_replier, text in zip([*row["by_replier"], True], [*row["context"], row["reply"]], strict=True)
        ]
        return SampledItem(row["id"], dialogue_ids.get(dialogue_name), utterances, author_ids[dialogue_name])

    sources = []
    for run in runs:
        samples = list(map(build_sample, dialogue_names, read_reply_rows(run, pair_indexes), strict=True))
        sources.append((Source(name=run.description, run=run), samples))
    kind = Study.Kind.REPLY_PAIRS if design.questions else Study.Kind.REPLIES
    return _create_study(access, kind, access.project.language, sources, design)


def check_raters(project: Project, raters: Sequence[User], raters_per_item: int) -> None:
    if not set(raters) <= set(get_project_members(project)):
        raise BadInput(_("Every rater needs a role in this project."))
    if len(set(raters)) < raters_per_item:
        raise BadInput(_("Choose at least %(count)s raters.") % {"count": raters_per_item})


def _check_design(access: Access, sources: Sequence[object], design: StudyDesign) -> None:
    if not 0 < len(sources) <= MAX_SOURCES:
        raise BadInput(_("A study takes 1 to %(limit)s sources.") % {"limit": MAX_SOURCES})
    if design.questions and len(sources) < 2:
        raise BadInput(_("A pairwise study needs at least two sources."))
    if comb(len(sources), 2) * len(design.questions) * design.items_per_source > MAX_PAIRWISE_ITEMS:
        raise BadInput(_("A study takes at most %(limit)s comparisons.") % {"limit": f"{MAX_PAIRWISE_ITEMS:,}"})
    check_raters(access.project, design.raters, design.raters_per_item)


def _sample_population(population: Sequence[int], design: StudyDesign) -> list[int]:
    return random.Random(design.seed).sample(population, min(design.items_per_source, len(population)))


def _sample_dialogues(project: Project, design: StudyDesign) -> list[SampledItem]:
    accepted = get_usable_dialogues(project.pk)
    dialogue_ids = _sample_population(sorted(accepted.values_list("id", flat=True)), design)
    entries = snapshot_entries(project, dialogue_ids)
    if not entries:
        raise BadInput(_("%(name)s has no accepted dialogue.") % {"name": project.name})
    author_ids = _get_author_ids(Dialogue.objects.filter(pk__in=dialogue_ids))
    return [
        SampledItem(entry.name, entry.dialogue_id, orjson.loads(transcript["utterances"]), author_ids[entry.name])
        for entry, transcript in zip(entries, load_masked_transcripts(entries), strict=True)
    ]


def _get_author_ids(dialogues: QuerySet[Dialogue]) -> dict[str, set[int]]:
    """Returns user ids by dialogue name. Every member of a team counts as an author of the team's deliveries."""
    author_ids = defaultdict(set)
    for name, user_id in Authorship.objects.filter(dialogue__in=dialogues).values_list("dialogue__name", "user"):
        author_ids[name].add(user_id)
    delivered = dialogues.filter(origin=Dialogue.Origin.DELIVERY, team__isnull=False)
    team_ids = dict(delivered.values_list("name", "team"))
    for team_id, user_id in Membership.objects.filter(team__in=team_ids.values()).values_list("team", "user"):
        for name, dialogue_team_id in team_ids.items():
            if dialogue_team_id == team_id:
                author_ids[name].add(user_id)
    return author_ids


def _create_study(access: Access, kind: str, language: str, sources: Samples, design: StudyDesign) -> Study:
    if design.questions:
        drafts = draft_pairs(sources, language, design, share_contexts=kind == Study.Kind.REPLY_PAIRS)
    else:
        drafts = draft_single_items(sources, language)
    with transaction.atomic():
        study = access.project.studies.create(
            kind=kind,
            language=language,
            seed=design.seed,
            raters_per_item=design.raters_per_item,
            questions=list(design.questions) or None,
            closed_at=None if design.raters_per_item else timezone.now(),  # only models rate it
        )
        study.raters.set(design.raters if design.raters_per_item else ())
        study.sources.add(*(source for source, _samples in sources), bulk=False)
        items = Item.objects.bulk_create(Item(study=study, **draft.fields) for draft in drafts)
        entries = [(item, *entry) for item, draft in zip(items, drafts, strict=True) for entry in draft.entries]
        Entry.objects.bulk_create(
            Entry(item=item, source=source, origin=sample.origin, dialogue_id=sample.dialogue_id, side=side)
            for item, source, sample, side in entries
        )
        item_authors = {(item.pk, user_id) for item, _source, sample, _side in entries for user_id in sample.authors}
        Item.authors.through.objects.bulk_create(
            Item.authors.through(item_id=item_id, user_id=user_id) for item_id, user_id in item_authors
        )
    return study
