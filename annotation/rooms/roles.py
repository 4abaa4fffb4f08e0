"""Decides who may be paired, and who gets which speaker's role."""

from collections.abc import Collection, Sequence
from itertools import permutations

from django.db.models import Count, Q

from annotation.models import Block, RoomSettings, Seat
from corpus.protocols import MODEL, CollectionProtocol
from duologue.accounts.models import Membership


class RoleAssigner:
    def __init__(self, settings: RoomSettings, protocol: CollectionProtocol, user_ids: Collection[int]) -> None:
        """`protocol` is that of a room, so each speaker is either a person or a model."""
        self._project_id = project_id = settings.project_id
        self._is_within_team = settings.pair_within_team
        self._speakers = protocol.find_speakers(lambda config: config.filled_by != MODEL)
        self._required_teams = {speaker: protocol.get_speaker(speaker).team for speaker in self._speakers}
        members = Membership.objects.filter(project=project_id, user__in=user_ids)
        needs_teams = self._is_within_team or any(self._required_teams.values())
        self._teams = dict(members.values_list("user", "team__name")) if needs_teams else {}
        blocks = Block.objects.filter(project=project_id, user__in=user_ids).values_list("user", "partner")
        self._blocked_pairs = set(map(frozenset, blocks)) if len(user_ids) > 1 else set()

    def _may_take(self, user_id: int, speaker: str) -> bool:
        return self._required_teams[speaker] in ("", self._teams.get(user_id))

    def has_role(self, user_id: int) -> bool:
        return any(self._may_take(user_id, speaker) for speaker in self._speakers)

    def _list_orders(self, user_ids: Sequence[int]) -> list[tuple[int, ...]]:
        is_across_teams = self._is_within_team and len(set(map(self._teams.get, user_ids))) > 1
        if is_across_teams or frozenset(user_ids) in self._blocked_pairs:
            return []
        orders = permutations(user_ids) if len(user_ids) == len(self._speakers) else ()
        return [order for order in orders if all(map(self._may_take, order, self._speakers, strict=True))]

    def can_pair(self, *user_ids: int) -> bool:
        return not (self._teams or self._blocked_pairs) or bool(self._list_orders(user_ids))

    def assign(self, user_ids: Sequence[int]) -> dict[str, int]:
        """Returns each speaker's user, or {}. Where both orders are allowed, A goes to whoever had it less often."""
        orders = self._list_orders(user_ids)
        if len(orders) > 1:
            seats = Seat.objects.filter(project=self._project_id, user__in=user_ids).values_list("user").order_by()
            surplus = dict(seats.annotate(surplus=Count("id", Q(speaker="A")) - Count("id", Q(speaker="B"))))
            orders.sort(key=lambda order: surplus.get(order[0], 0))
        return dict(zip(self._speakers, orders[0], strict=True)) if orders else {}
