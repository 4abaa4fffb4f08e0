"""Messages a second beside oTree, and the delay from send to partner in many rooms. Real sockets, on loopback."""

import asyncio
import gc
import os
import random
import resource
import time
from itertools import count

import orjson
import uvloop
from websockets.asyncio.client import connect

from benchmarks import support
from benchmarks.peers import otree_chat

WARM_UP_SECONDS = 2
_MAX_MESSAGES_PER_ROOM = 1_900  # a room holds 2,000 utterances
_message_ids = count()


class DuologueSeat:
    def __init__(self, port, path, session, speaker):
        self.url = f"ws://127.0.0.1:{port}{path}"
        self.speaker = speaker
        self.answered_number = 0
        self.options = {
            "origin": f"http://127.0.0.1:{port}",
            "additional_headers": {"Cookie": f"duologue_session={session}"},
        }

    def build_frame(self, text):
        self.last_frame = {
            "type": "say",
            "id": str(next(_message_ids)),
            "text": text,
            "number": self.answered_number,
            "seconds": 8.5,
            "pasted": 0,
            "check_conflicts": True,
        }
        return self.last_frame

    def is_from_partner(self, frame):
        assert frame["type"] != "refused", frame
        events = frame.get("events", ())
        numbers = [event["number"] for event in events if event["kind"] == "say" and event["speaker"] != self.speaker]
        self.answered_number = max(numbers, default=self.answered_number)
        return bool(numbers)


class OtreeSeat:
    def __init__(self, port, path, nickname):
        self.url = f"ws://127.0.0.1:{port}{path}"
        self.nickname = nickname
        self.options = {}

    def build_frame(self, text):
        return {"body": text, "nickname_signed": self.nickname}

    def is_from_partner(self, frame):
        return bool(frame) and not self.nickname.startswith(frame[0]["nickname"])


def serve_rooms(site, room_count):
    seats = support.call_in_installation(site, "benchmarks.seeding.open_rooms", room_count)
    port = site.serve("--no-workers").port
    return [DuologueSeat(port, *seat) for seat in seats]


async def exchange_messages(seats, *, interval, seconds, should_stop=lambda: False):
    """Each seat replies `interval` seconds after it receives a message. Returns the delays and the elapsed seconds."""
    texts = support.load_utterances()
    rng = random.Random(0)
    delays = []
    sockets = [
        await connect(seat.url, proxy=None, compression=None, ping_interval=None, **seat.options) for seat in seats
    ]
    room_count = len(seats) // 2
    sent_at = [0.0] * room_count
    sent_counts = [0] * room_count

    async def send_message(index, delay):
        if delay:
            await asyncio.sleep(delay)
        sent_at[index // 2] = time.perf_counter()
        sent_counts[index // 2] += 1
        await sockets[index].send(orjson.dumps(seats[index].build_frame(rng.choice(texts))), text=True)

    async def run_seat(index):
        if index % 2 == 0:
            await send_message(index, rng.uniform(0, interval))
        while True:
            frame = orjson.loads(await sockets[index].recv(decode=False))
            if "conflicts" in frame:  # send anyway
                await sockets[index].send(orjson.dumps(seats[index].last_frame | {"check_conflicts": False}), text=True)
            elif seats[index].is_from_partner(frame):
                delays.append(time.perf_counter() - sent_at[index // 2])
                await send_message(index, interval)

    gc.disable()  # a pause of this client is not the server's delay
    tasks = [asyncio.create_task(run_seat(index)) for index in range(len(seats))]
    await asyncio.sleep(WARM_UP_SECONDS)
    delays.clear()
    start_time = time.perf_counter()
    while (
        time.perf_counter() - start_time < seconds and max(sent_counts) < _MAX_MESSAGES_PER_ROOM and not should_stop()
    ):
        await asyncio.sleep(0.02)
    measured_delays = list(delays)
    elapsed_seconds = time.perf_counter() - start_time
    for task, socket in zip(tasks, sockets, strict=True):
        assert not task.done(), task.exception()
        task.cancel()
        socket.transport.abort()
    gc.enable()
    return measured_delays, elapsed_seconds


async def measure_throughput(seats, seconds):
    delays, elapsed_seconds = await exchange_messages(seats, interval=0, seconds=seconds)
    return round(len(delays) / elapsed_seconds)


async def measure_latency(seats, **options):
    delays, _elapsed_seconds = await exchange_messages(seats, **options)
    quantiles = {"p50_ms": 0.5, "p99_ms": 0.99, "max_ms": 1}
    latencies = {
        name: round(1000 * support.compute_percentile(delays, quantile), 1) for name, quantile in quantiles.items()
    }
    return {"messages": len(delays)} | latencies


def main():
    args = support.parse_options(
        __doc__,
        rooms=100,
        seconds=10,
        paced_rooms=5000,
        paced_seconds=60,
        database=os.environ.get("DATABASE_URL", "postgres://127.0.0.1/postgres"),
        redis=os.environ.get("REDIS_URL", "redis://127.0.0.1"),
    )
    resource.setrlimit(resource.RLIMIT_NOFILE, [min(resource.getrlimit(resource.RLIMIT_NOFILE)[1], 65536)] * 2)
    setups = {"postgresql": (args.database, args.redis), "sqlite": ("", "")}
    rates, delays = {}, {}
    with otree_chat.run_server(args.database, args.rooms) as (port, seats):
        rates["otree"] = uvloop.run(measure_throughput([OtreeSeat(port, *seat) for seat in seats], args.seconds))
    for name, services in setups.items():
        with support.temporary_installation(*services) as site:
            rates[name] = uvloop.run(measure_throughput(serve_rooms(site, args.rooms), args.seconds))
    if args.paced_rooms:
        for name, services in setups.items():
            with support.temporary_installation(*services) as site:
                seats = serve_rooms(site, args.paced_rooms)
                delays[name] = uvloop.run(measure_latency(seats, interval=5, seconds=args.paced_seconds))
    ratio = round(rates["postgresql"] / rates["otree"], 2)
    support.print_results({"ratio": ratio, "messages_a_second": rates, "send_to_partner": delays}, args.json)


if __name__ == "__main__":
    main()
