"""Assigns an article to a pair and creates their room. Callers must hold the project lock."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from datetime import datetime, timedelta

from django.db.models import F
from django.utils import timezone

from annotation.crowd.practice import PRACTICE_TURNS, build_practice_protocol
from annotation.eligibility import build_seen_articles_filter, get_new_room_blockers
from annotation.models import CrowdSettings, ModelSeat, PairHistory, Participant, Room, RoomSettings
from annotation.rooms.roles import RoleAssigner
from annotation.rooms.scenarios import assign_scenario_and_goal
from corpus.article_visibility import restrict_article
from corpus.articles.queries import count_used_slots_by_topic
from corpus.availability import get_assignable_articles
from corpus.models import ArticleSettings
from corpus.models.protocols import ProtocolVersion, get_protocol


class ArticleAllocator:
    def __init__(self, settings: ArticleSettings) -> None:
        used_slots = count_used_slots_by_topic(settings.project_id)
        quotas = settings.quotas
        max_quota = max([*quotas.values(), 1])
        open_topics = [
            topic for topic in settings.topics if topic not in quotas or used_slots.get(topic, 0) < quotas[topic]
        ]
        self._topics = sorted(open_topics, key=lambda topic: used_slots.get(topic, 0) / quotas.get(topic, max_quota))
        self._available_articles = get_assignable_articles(settings.project_id).filter(
            used_slot_count__lt=settings.dialogues_per_article
        )

    def find_article_id(self, user_ids: Sequence[int]) -> int | None:
        """Returns the id of an article that none of `user_ids` has seen, from the topic furthest below its quota.

        Partly used articles come first, so that each reaches `dialogues_per_article`.
        """
        unseen_articles = self._available_articles.exclude(build_seen_articles_filter(user_ids))
        for topic in self._topics:
            candidates = unseen_articles.filter(topic=topic).order_by("-used_slot_count", "-id")
            article_id = candidates.values_list("id", flat=True).first()
            if article_id:
                return article_id
        return None

    def reserve_article(self, user_ids: Sequence[int]) -> int | None:
        while article_id := self.find_article_id(user_ids):
            if self._available_articles.filter(pk=article_id).update(used_slot_count=F("used_slot_count") + 1):
                break
        return article_id


def get_idle_timeout(room_kind: str, settings: RoomSettings) -> timedelta:
    if room_kind == Room.Kind.CROWD:
        return timedelta(seconds=CrowdSettings.get_for_project(settings.project_id).idle_seconds)
    return timedelta(minutes=settings.idle_minutes)


def open_room(
    settings: RoomSettings, *user_ids: int, queued_at: Sequence[datetime] = (), is_replacement: bool = False
) -> Room | None:
    """Opens a room for two users, or for one and the protocol's model.

    Returns None if a user is ineligible, the roles do not fit them, or no unseen article is available.
    `queued_at` holds the times at which the users joined the queue.
    With `is_replacement`, `PairHistory` is not updated.
    """
    project = settings.project
    now = timezone.now()
    participants = Participant.objects.filter(project=project, user__in=user_ids)
    stages = set(participants.values_list("stage", flat=True))
    is_practice = Participant.Stage.PRACTICE in stages
    kind = Room.Kind.PRACTICE if is_practice else Room.Kind.CROWD if stages else Room.Kind.STAFF
    protocol = get_protocol(settings).resolve_model(uses_model=len(user_ids) == 1)
    rule_settings = settings.get_rule_settings()
    if is_practice:
        protocol = build_practice_protocol(protocol)
        rule_settings = replace(rule_settings, min_turns=min(rule_settings.min_turns, PRACTICE_TURNS))
    user_id_by_speaker = RoleAssigner(settings, protocol, user_ids).assign(user_ids)
    if not user_id_by_speaker or get_new_room_blockers(settings, user_ids):
        return None
    allocator = ArticleAllocator(ArticleSettings.get_for_project(project))
    article_id = allocator.find_article_id(user_ids) if is_practice else allocator.reserve_article(user_ids)
    if article_id is None:
        return None
    wait_seconds = [(now - start).total_seconds() for start in queued_at]
    room = project.rooms.create(
        article_id=article_id,
        kind=kind,
        rule_settings=asdict(rule_settings),
        protocol=ProtocolVersion.store(project.pk, protocol),
        waited_seconds=sum(wait_seconds) / len(wait_seconds) if wait_seconds and not is_practice else None,
        deadline=now + get_idle_timeout(kind, settings),
        **assign_scenario_and_goal(project, protocol, article_id),
    )
    for speaker, user_id in user_id_by_speaker.items():
        room.seats.create(project=project, article_id=article_id, user_id=user_id, speaker=speaker)
        restrict_article(user_id, article_id, protocol.get_speaker(speaker))
    if stages:
        participants.update(has_lost_partner=False)
    if protocol.model_speaker:
        ModelSeat.objects.create(room=room)
    elif not is_replacement:
        first_id, second_id = sorted(user_ids)
        history, _created = PairHistory.objects.get_or_create(project=project, first_id=first_id, second_id=second_id)
        history.rooms += 1
        history.last_at = now
        history.save()
    return room
