"""Simulates a team, and compares the variety of partners with that of first-come pairing."""

import random
from collections import Counter

from annotation.pairing.matching import PairingLimits, PairStats, match_partners
from benchmarks import support

_ROUND_INTERVAL_SECONDS = 2


def match_first_come(waiting, **_ignored):
    queue = sorted(waiting, key=waiting.get)
    return list(zip(queue[::2], queue[1::2], strict=False))


def match_with_limits(waiting, **state):
    variety = PairingLimits(max_extra_rooms=2, cooldown_seconds=3600, timeout_seconds=90)  # a new project's settings
    return match_partners(
        waiting, limits=variety, has_shared_article=lambda first_user, second_user: True, **state
    ).pairs


def simulate_pairing(match_pairs, annotator_count, dialogue_count):
    """A dialogue takes about ten minutes. People press Start a few seconds later, or one time in ten after a break."""
    rng = random.Random(0)
    history = {}
    wait_times = []
    return_times = {user_id: rng.uniform(0, 600) for user_id in range(annotator_count)}
    in_room_until = {}
    waiting = {}
    now = 0
    while len(wait_times) < 2 * dialogue_count:
        now += _ROUND_INTERVAL_SECONDS
        for user_id in [user_id for user_id, return_time in return_times.items() if return_time <= now]:
            waiting[user_id] = return_times.pop(user_id)
        if len(waiting) < 2:
            continue
        active_users = {*waiting, *(user_id for user_id, room_end_time in in_room_until.items() if room_end_time > now)}
        for pair in match_pairs(waiting, active_user_ids=active_users, history=history, now=now):
            key = tuple(sorted(pair))
            end_time = now + rng.lognormvariate(6.35, 0.3)
            history[key] = PairStats(history.get(key, PairStats()).room_count + 1, now)
            for user_id in pair:
                wait_times.append(now - waiting.pop(user_id))
                in_room_until[user_id] = end_time
                return_times[user_id] = end_time + rng.expovariate(1 / (600 if rng.random() < 0.1 else 5))
    room_counts = Counter({pair: stats.room_count for pair, stats in history.items()})
    return {
        "distinct_pairs": len(room_counts),
        "most_repeated_pair": max(room_counts.values()),
        "mean_wait_s": round(sum(wait_times) / len(wait_times), 1),
        "p99_wait_s": round(support.compute_percentile(wait_times, 0.99), 1),
    }


def main():
    args = support.parse_options(__doc__, annotators=100, dialogues=20_000)
    results = {"possible_pairs": args.annotators * (args.annotators - 1) // 2}
    for name, match_pairs in (("duologue", match_with_limits), ("first_come", match_first_come)):
        results[name] = simulate_pairing(match_pairs, args.annotators, args.dialogues)
    support.print_results(results, args.json)


if __name__ == "__main__":
    main()
