"""The splits that imported corpora come with. They belong to dialogues: CMU DoG has every film in all three."""

from collections import defaultdict
from collections.abc import Collection

from corpus.models import Split
from duologue.accounts.models import Project


def are_splits_usable(splits: Collection[str]) -> bool:
    """A corpus's own splits need its train split, and one to test on."""
    return Split.TRAIN in splits and (Split.DEV in splits or Split.TEST in splits)


def get_official_splits(project: Project) -> dict[int, str]:
    """Maps the id of each dialogue whose corpus has usable splits to its split."""
    formats = dict(project.imported_corpora.values_list("id", "format"))
    if not formats:
        return {}
    rows = list(project.dialogues.exclude(official_split="").values_list("id", "corpus", "official_split"))
    splits_by_format = defaultdict(set)
    for _dialogue_id, corpus_id, split in rows:
        splits_by_format[formats[corpus_id]].add(split)
    usable_formats = {name for name, splits in splits_by_format.items() if are_splits_usable(splits)}
    return {dialogue_id: split for dialogue_id, corpus_id, split in rows if formats[corpus_id] in usable_formats}
