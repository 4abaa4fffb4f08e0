"""Matches waiting users so that pairs vary. Pure functions: times are in seconds, and users are ids."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from statistics import median_low
from typing import NamedTuple


class PairStats(NamedTuple):
    room_count: int = 0
    last_at: float = float("-inf")


@dataclass(frozen=True)
class PairingLimits:
    max_extra_rooms: int  # rooms that a pair may have above the user's median room count per partner
    cooldown_seconds: float
    timeout_seconds: float  # the waiting time after which neither limit applies


class MatchResult(NamedTuple):
    pairs: list[tuple[int, int]]
    reasons: dict[int, str]  # for each unmatched user: "alone", "variety", "roles" or "no_shared_article"


_EMPTY_STATS = PairStats()


def match_partners(
    waiting_since: Mapping[int, float],
    *,
    active_user_ids: Collection[int],
    history: Mapping[tuple[int, int], PairStats],
    limits: PairingLimits,
    now: float,
    has_shared_article: Callable[[int, int], bool],
    can_pair: Callable[[int, int], bool] = lambda user_id, other_id: True,
) -> MatchResult:
    """`waiting_since` maps user ids to queue entry times; `active_user_ids` also includes users in rooms."""
    queue = sorted(waiting_since, key=waiting_since.__getitem__)
    result = MatchResult([], {})
    while queue:
        user_id = queue.pop(0)
        stats_by_partner = {
            other_id: history.get((min(user_id, other_id), max(user_id, other_id)), _EMPTY_STATS)
            for other_id in active_user_ids
            if other_id != user_id and can_pair(user_id, other_id)
        }
        relaxation = (now - waiting_since[user_id]) / limits.timeout_seconds if limits.timeout_seconds else 1.0
        median_room_count = median_low([stats.room_count for stats in stats_by_partner.values()] or [0])
        max_room_count = median_room_count + limits.max_extra_rooms * relaxation
        cooldown_cutoff = now - limits.cooldown_seconds * (1 - relaxation)
        eligible_ids = {
            other_id
            for other_id, stats in stats_by_partner.items()
            if stats.room_count <= max_room_count and stats.last_at <= cooldown_cutoff
        }
        # Waiting helps only while some active user would be a better partner.
        if relaxation >= 1 or not eligible_ids:
            eligible_ids = set(stats_by_partner)
            if relaxation < 1 and len(stats_by_partner) >= 3:
                latest_partner_id = max(stats_by_partner, key=lambda other_id: stats_by_partner[other_id].last_at)
                eligible_ids.remove(latest_partner_id)
        candidate_ids = [other_id for other_id in queue if other_id in eligible_ids]
        candidate_ids.sort(key=stats_by_partner.__getitem__)
        partner_id = next((other_id for other_id in candidate_ids if has_shared_article(user_id, other_id)), None)
        if partner_id is not None:
            queue.remove(partner_id)
            result.reasons.pop(partner_id, None)
            result.pairs.append((user_id, partner_id))
            continue
        for other_id in queue:
            reason = "variety" if other_id in stats_by_partner else "roles"
            reason = "no_shared_article" if other_id in eligible_ids else reason
            result.reasons.setdefault(user_id, reason)
            result.reasons.setdefault(other_id, reason)
        result.reasons.setdefault(user_id, "alone")
    if len(result.reasons) == 1:
        result.reasons.update(dict.fromkeys(result.reasons, "alone"))
    return result
