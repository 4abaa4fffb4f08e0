"""Assigns each dialogue a split, so that no story and no dialogue appears in two splits."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from django.utils.translation import gettext as _
from scipy.cluster.hierarchy import DisjointSet

from corpus.models import Split
from corpus.releases.contents import ReleaseEntry, hash_masked_transcripts
from corpus.releases.options import ReleaseOptions
from corpus.releases.splitting import SplitGroup, assign_splits
from corpus.releases.story_pairs import StoryMatcher
from duologue.errors import BadInput

_MIN_MERGE_LIMIT = 20  # dialogues


@dataclass
class ReleasePlan:
    split_by_article: dict[int, str]
    entries: list[ReleaseEntry] = field(default_factory=list)
    exclusions: list[dict[str, Any]] = field(default_factory=list)
    overlaps: list[dict[str, Any]] = field(default_factory=list)  # between official splits, which stay unchanged
    official_splits: dict[int, str] = field(default_factory=dict)  # by dialogue id; overrides the article's split

    def get_split(self, entry: ReleaseEntry) -> str:
        return self.official_splits.get(entry.dialogue_id) or self.split_by_article[entry.article_id]


def _apply_official_splits(
    entries: Sequence[ReleaseEntry], stories: StoryMatcher, official_splits: dict[int, str]
) -> tuple[dict[int, str], list[dict[str, Any]]]:
    """Returns the official splits that apply, and the articles that they put in several splits.

    An article that an earlier release placed keeps that split. Any other takes the first split of its dialogues.
    """
    applied_splits = {}
    splits_by_article = defaultdict(set)
    for entry in entries:
        article = stories.articles[entry.article_id]
        if entry.dialogue_id in official_splits and (article.official or not article.split):
            applied_splits[entry.dialogue_id] = official_splits[entry.dialogue_id]
            splits_by_article[entry.article_id].add(official_splits[entry.dialogue_id])
    overlaps = []
    for article_id, split_set in splits_by_article.items():
        article = stories.articles[article_id]
        splits = [split for split in Split.values if split in split_set]
        stories.articles[article_id] = replace(article, split=article.split or splits[0], official=True)
        if len(splits) > 1:
            overlaps.append({"kind": "article", **dict.fromkeys(splits, article.public_id)})
    return applied_splits, overlaps


def plan_release(
    entries: Sequence[ReleaseEntry],
    stories: StoryMatcher,
    options: ReleaseOptions,
    official_splits: dict[int, str],
    unread_ids: Collection[int] = (),
) -> ReleasePlan:
    """The dialogues of `unread_ids` may be only in train."""
    articles = stories.articles
    applied_splits, overlaps = _apply_official_splits(entries, stories, official_splits)
    digests = hash_masked_transcripts(entries)
    plan = ReleasePlan(
        {article_id: article.split for article_id, article in articles.items() if article.split},
        overlaps=overlaps,
        official_splits=applied_splits,
    )
    new_stories: DisjointSet = DisjointSet(
        article_id for article_id in articles if article_id not in plan.split_by_article
    )
    matched_splits: dict[int, set[str]] = defaultdict(set)
    excluded: dict[int, str] = {}
    for pair in stories.candidates:
        first_id, second_id = sorted(pair, key=lambda article_id: ["", *Split.values].index(articles[article_id].split))
        if second_id in new_stories:
            if not new_stories.connected(first_id, second_id) and stories.is_same_story(*pair):
                new_stories.merge(first_id, second_id)
        elif articles[first_id].split == articles[second_id].split or not stories.is_same_story(*pair):
            continue
        elif first_id in new_stories:
            matched_splits[first_id].add(articles[second_id].split)
        elif articles[first_id].official and articles[second_id].official:
            plan.overlaps.append(
                {
                    "kind": "story",
                    **{
                        articles[article_id].split: articles[article_id].public_id
                        for article_id in (first_id, second_id)
                    },
                }
            )
        else:  # exclude the held-out article, since a model may have been trained on the other
            excluded[first_id if articles[second_id].official else second_id] = "story_in_another_split"

    groups = _build_groups(entries, stories, new_stories, matched_splits, excluded)
    share = options.held_out_percent / 100
    _merge_duplicate_groups(entries, digests, groups, max_size=max(_MIN_MERGE_LIMIT, share * len(entries)))
    unique_groups = list({id(group): group for group in groups.values()}.values())
    for entry in entries if unread_ids else ():
        if entry.dialogue_id in unread_ids and entry.article_id in groups:
            groups[entry.article_id].unread_count += 1
    assign_splits(unique_groups, seed=options.seed, share=share)
    plan.split_by_article |= {article_id: group.split for article_id, group in groups.items()}

    first_entry_by_digest: dict[int, ReleaseEntry] = {}
    official_first = sorted(
        zip(entries, digests, strict=True), key=lambda pair: not articles[pair[0].article_id].official
    )
    for entry, digest in official_first:
        reason = excluded.get(entry.article_id)
        if not reason and entry.dialogue_id in unread_ids and plan.get_split(entry) != Split.TRAIN:
            reason = "unread_in_held_out_split"
        original = entry if reason else first_entry_by_digest.setdefault(digest, entry)
        if not reason and plan.get_split(original) != plan.get_split(entry):
            if articles[entry.article_id].official:
                plan.overlaps.append(
                    {"kind": "dialogue", **{plan.get_split(copy): copy.name for copy in (original, entry)}}
                )
            else:
                reason = "duplicate_in_another_split"
        if reason:
            plan.exclusions.append(
                {"id": entry.name, "article": articles[entry.article_id].public_id, "reason": reason}
            )
        else:
            plan.entries.append(entry)
    plan.entries.sort(key=lambda entry: entry.dialogue_id)
    if unread_ids and not {Split.DEV, Split.TEST} <= set(map(plan.get_split, plan.entries)):
        raise BadInput(
            _("Too few dialogues were read by a reviewer to fill dev and test. Review more, or split again.")
        )
    return plan


def _build_groups(
    entries: Sequence[ReleaseEntry],
    stories: StoryMatcher,
    new_stories: DisjointSet,
    matched_splits: dict[int, set[str]],
    excluded: dict[int, str],
) -> dict[int, SplitGroup]:
    """Maps each included article id to its group. A new story that matches two splits is added to `excluded`."""
    dialogue_counts = Counter(entry.article_id for entry in entries)
    topics = {entry.article_id: entry.topic for entry in entries}
    groups = {
        article_id: SplitGroup(article.digest, topics[article_id], dialogue_counts[article_id], article.split)
        for article_id, article in stories.articles.items()
        if article.split and article_id in dialogue_counts and article_id not in excluded
    }
    for members in new_stories.subsets():
        splits = {split for article_id in members for split in matched_splits.get(article_id, ())}
        if len(splits) > 1:
            excluded |= dict.fromkeys(members, "joins_two_splits")
            continue
        representative_id = max(
            members, key=lambda article_id: (dialogue_counts[article_id], stories.articles[article_id].digest)
        )
        size = sum(dialogue_counts[article_id] for article_id in members)
        groups |= dict.fromkeys(
            members,
            SplitGroup(stories.articles[representative_id].digest, topics[representative_id], size, "".join(splits)),
        )
    return groups


def _merge_duplicate_groups(
    entries: Sequence[ReleaseEntry], digests: Sequence[int], groups: dict[int, SplitGroup], *, max_size: float
) -> None:
    """Merges the groups of articles that have the same dialogue, so that no copy has to be excluded.

    A merged group never exceeds `max_size`: a "Hi" on every film would otherwise merge a whole corpus.
    """
    members: dict[int, list[int]] = defaultdict(list)
    for article_id, group in groups.items():
        members[id(group)].append(article_id)
    first_article_by_digest: dict[int, int] = {}
    for entry, digest in zip(entries, digests, strict=True):
        if entry.article_id not in groups:
            continue
        target = groups[first_article_by_digest.setdefault(digest, entry.article_id)]
        source = groups[entry.article_id]
        if target is not source and not (target.split and source.split) and target.size + source.size <= max_size:
            target.size += source.size
            target.split = target.split or source.split
            moved_ids = members.pop(id(source))
            members[id(target)] += moved_ids
            groups |= dict.fromkeys(moved_ids, target)


class LeakCheck:
    """Checks the written records for leaks between splits, independently of the plan."""

    def __init__(self, stories: StoryMatcher) -> None:
        self._stories = stories
        self._splits_by_article: dict[int, set[str]] = defaultdict(set)
        self._copies_by_hash: dict[int, set[tuple[str, bool]]] = defaultdict(set)  # split, is_official

    def add_record(self, split: str, entry: ReleaseEntry, utterances_hash: int) -> None:
        self._splits_by_article[entry.article_id].add(split)
        is_official = self._stories.articles[entry.article_id].official
        self._copies_by_hash[utterances_hash].add((split, is_official))

    def raise_on_leak(self) -> None:
        articles = self._stories.articles
        splits_by_article = self._splits_by_article
        written_pairs = [
            pair for pair in self._stories.candidates if all(article_id in splits_by_article for article_id in pair)
        ]
        cross_split_pairs = [
            (first_id, second_id)
            for first_id, second_id in written_pairs
            if splits_by_article[first_id].isdisjoint(splits_by_article[second_id])
            and not (articles[first_id].official and articles[second_id].official)
        ]
        official_splits = [
            {split for split, is_official in copies if is_official} for copies in self._copies_by_hash.values()
        ]
        all_splits = [{split for split, _is_official in copies} for copies in self._copies_by_hash.values()]
        if (
            any(
                len(splits) > 1 and not articles[article_id].official
                for article_id, splits in splits_by_article.items()
            )
            or any(self._stories.is_same_story(*pair) for pair in cross_split_pairs)
            or any(
                len(splits) > max(len(official), 1)
                for splits, official in zip(all_splits, official_splits, strict=True)
            )
        ):
            raise BadInput(_("A story or a dialogue would stand in two splits, so the release was not made."))
