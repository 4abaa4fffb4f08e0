"""Drives arrivals from a join link to their completion codes, over real HTTP and sockets.

It exits with 1 unless the capacity holds exactly, everyone who stayed has one correct code, and the ledger equals the
clients' own count.
"""

import asyncio
import json
import random
import re
import ssl
import sys
import time
import uuid
from collections import Counter, defaultdict
from math import ceil

import httpx
import uvloop
from websockets.asyncio.client import connect
from websockets.exceptions import WebSocketException

from benchmarks import support
from tests.support.data import MARATHON_UTTERANCES

MIN_TURNS = 4
DIALOGUE_CENTS, WAIT_CENTS = 200, 10
SETTINGS = {
    "pay": {"rate": DIALOGUE_CENTS / 100, "currency": "GBP"},
    "crowd": {"dialogues_to_finish": 1, "wait_rate": WAIT_CENTS / 100, "max_wait_seconds": 30, "idle_seconds": 60},
    "rules": {"min_turns": MIN_TURNS},
    "protocol": {"scenario": "none"},
    "speakers": {speaker: {"rules": ["turns", "perfunctory", "repetition"]} for speaker in "AB"},
    "review": {"second_review_percent": 0},
    "quiz": [{"text": "May you paste?", "choices": ["Yes", "No"], "answer": "No"}],
    "final_questionnaire": [{"text": "How was it?"}],
}
EXIT_STEPS = ("consent", "quiz", "guidelines", "queue", "leave_room", "close_tab", "questionnaire")
CLASSROOM_SHARE = 0.2  # of arrivals, who share one address

_FRAME_TIMEOUT_SECONDS = 150
_QUEUE_EXIT_SECONDS = 6
_CLOCK_TOLERANCE_SECONDS = 5  # between a client's wait and the server's, which counts in steps of 3 s
_SSL_CONTEXT = ssl.create_default_context()  # unused, but each client would take 20 ms to build its own


class Exited(Exception):
    """The simulated participant has closed their browser."""


class Study:
    def __init__(self, port, project_id, token, codes):
        self.host = f"127.0.0.1:{port}"
        self.project_path = f"/p/{project_id}"
        self.token = token
        self.codes = codes
        self.page_seconds = defaultdict(list)
        self.exited_rooms = set()


class Arrival:
    """Keeps its own account of what it should be given, from what it did and saw."""

    def __init__(self, study, index, rng):
        self.study = study
        self.rng = rng
        self.external_id = f"pid{index}"
        self.address = "10.0.0.1" if rng.random() < CLASSROOM_SHARE else f"10.1.{index // 256}.{index % 256}"
        self.exit_step = rng.choice(EXIT_STEPS) if rng.random() < 0.2 else ""
        self.is_admitted = self.is_refused = self.has_exited = self.has_lost_partner = False
        self.expected_outcome = ""
        self.seen_codes = []
        self.frames = []
        self.error = ""
        self.cents = {"dialogue": 0, "partial": 0}
        self.wait_seconds = 0

    def exit_at(self, step):
        if step == self.exit_step:
            raise Exited

    async def request(self, name, path, **form):
        """Posts `form` if there is one, and follows redirects. The time includes them."""
        data = form and form | {"csrfmiddlewaretoken": self.client.cookies["duologue_csrf"]}
        start_time = time.perf_counter()
        response = await self.client.request("POST" if form else "GET", path, data=data or None)
        self.study.page_seconds[name].append(time.perf_counter() - start_time)
        assert response.status_code in (200, 410), (name, response.status_code)
        self.seen_codes += re.findall(r'id="code">(\w+)<', response.text)
        return response

    def open_socket(self, path):
        headers = {"Cookie": f"duologue_session={self.client.cookies['duologue_session']}"}
        host = self.study.host
        return connect(f"ws://{host}/ws{path}", origin=f"http://{host}", additional_headers=headers, proxy=None)

    async def run(self, delay_seconds):
        await asyncio.sleep(delay_seconds)
        options = {"follow_redirects": True, "trust_env": False, "verify": _SSL_CONTEXT, "timeout": 60}
        headers = {"X-Forwarded-For": self.address, "Connection": "close"}
        async with httpx.AsyncClient(base_url=f"http://{self.study.host}", headers=headers, **options) as self.client:
            try:
                await self.join()
                if self.is_admitted:
                    await self.take_part()
            except Exited:
                self.has_exited = True
            except (AssertionError, TimeoutError, httpx.HTTPError, WebSocketException) as error:
                self.error = f"{error!r} after the frames {self.frames[-3:]}"

    async def join(self):
        path = f"/join/{self.study.token}?PROLIFIC_PID={self.external_id}&STUDY_ID=s&SESSION_ID=s{self.external_id}"
        self.is_refused = (await self.request("join", path)).status_code == 410
        if self.is_refused:
            return
        self.exit_at("consent")
        await asyncio.sleep(self.rng.uniform(1, 5))
        if self.rng.random() < 0.03:
            self.expected_outcome = "no_consent"
            await self.request("decline", path, decline="yes")
            return
        self.is_admitted = (await self.request("consent", path, version=1)).status_code == 200
        self.is_refused = not self.is_admitted

    async def take_part(self):
        own_path = f"{self.study.project_path}/participation/"
        self.exit_at("quiz")
        if self.rng.random() < 0.05:
            self.expected_outcome = "screened_out"
            for attempt in range(2):
                await self.request("quiz", own_path, form="quiz", attempt=attempt, answer_0="Yes")
        else:
            await self.request("quiz", own_path, form="quiz", attempt=0, answer_0="No")
            self.exit_at("guidelines")
            await self.request("guidelines", f"{self.study.project_path}/guidelines/", version=1)
            while not self.expected_outcome:
                if (path := await self.wait_in_lobby()) == own_path:
                    self.expected_outcome = "partner_left" if self.has_lost_partner else "no_partner"
                else:
                    await self.chat(path)
            await self.request("participation", own_path)
        if self.expected_outcome == "done":
            self.exit_at("questionnaire")
            await self.request("questionnaire", own_path, form="questionnaire", answer_0="4")
        await self.request("participation", own_path)

    async def wait_in_lobby(self):
        """Returns the path to which the lobby sends this participant."""
        should_quit = self.has_lost_partner and self.rng.random() < 0.5
        should_exit = self.exit_step == "queue"
        async with self.open_socket(f"{self.study.project_path}/lobby/") as socket:
            await socket.send(json.dumps({"type": "quit" if should_quit else "start"}))
            start_time = time.perf_counter()
            try:
                if should_exit:
                    await asyncio.sleep(_QUEUE_EXIT_SECONDS)
                    raise Exited
                while (frame := await self.receive_frame(socket))["type"] != "go":
                    if frame.get("state") == "offered":
                        await socket.send(json.dumps({"type": "ready"}))
                return frame["url"]
            finally:
                self.wait_seconds += 0 if should_quit else time.perf_counter() - start_time

    async def chat(self, path):
        speaker = re.search(r'"speaker": ?"([AB])"', (await self.request("room", path)).text)[1]
        exit_index = self.rng.randrange(2 * MIN_TURNS - 1) if self.exit_step in ("leave_room", "close_tab") else None
        utterances, answered_number = [], None
        async with self.open_socket(path) as socket:

            async def send_command(kind, **fields):
                number = utterances[-1]["number"] if utterances else 0
                command = {"type": kind, "id": uuid.uuid4().hex, "number": number, "resumed": 0, **fields}
                await socket.send(json.dumps(command))

            while True:
                frame = await self.receive_frame(socket)
                assert frame["type"] != "refused" or path in self.study.exited_rooms, frame
                if not (status := frame.get("status")):
                    continue
                utterances += [event for event in frame["events"] if event["kind"] == "say"]
                if status["phase"] != "open":
                    break
                if exit_index is not None and len(utterances) >= exit_index and path not in self.study.exited_rooms:
                    self.study.exited_rooms.add(path)
                    if self.exit_step == "leave_room":
                        await send_command("leave")
                        while (await self.receive_frame(socket)).get("status", status)["phase"] == "open":
                            pass
                    raise Exited
                if answered_number != len(utterances) and (
                    len(utterances) == 2 * MIN_TURNS or status["turn"] == speaker
                ):
                    answered_number = len(utterances)
                    await asyncio.sleep(self.rng.uniform(0.5, 3))
                    if len(utterances) == 2 * MIN_TURNS:
                        await send_command("confirm")
                    else:
                        await send_command("say", text=MARATHON_UTTERANCES[len(utterances)])
        self.has_lost_partner = status["phase"] == "abandoned"
        if self.has_lost_partner:
            turn_count = sum(event["speaker"] == speaker for event in utterances)
            self.cents["partial"] += ceil(DIALOGUE_CENTS * turn_count / MIN_TURNS)
        else:
            self.cents["dialogue"] += DIALOGUE_CENTS
            self.expected_outcome = "done"

    def get_wait_cents(self):
        """Has two values only if the wait ended within the clocks' tolerance of a whole minute."""
        bounds = (max(self.wait_seconds + sign * _CLOCK_TOLERANCE_SECONDS, 1) for sign in (-1, 1))
        return {WAIT_CENTS * ceil(seconds / 60) for seconds in bounds} if self.wait_seconds else {0}

    async def receive_frame(self, socket):
        frame = json.loads(await asyncio.wait_for(socket.recv(), _FRAME_TIMEOUT_SECONDS))
        self.frames.append({key: value for key, value in frame.items() if key not in ("html", "status")})
        return frame


async def run_arrivals(arrivals, seconds, rng):
    await asyncio.gather(*(arrival.run(rng.uniform(0, seconds)) for arrival in arrivals))


def time_link_page(study, session):
    with httpx.Client(
        base_url=f"http://{study.host}", cookies={"duologue_session": session}, trust_env=False
    ) as client:
        for _ in range(20):
            response = client.get(f"{study.project_path}/crowd/1/").raise_for_status()
            study.page_seconds["admin_link"].append(response.elapsed.total_seconds())


def iter_errors(study, arrivals, stored, capacity):
    admitted_ids = {arrival.external_id for arrival in arrivals if arrival.is_admitted}
    if len(admitted_ids) != capacity or admitted_ids != stored.keys():
        yield f"capacity is {capacity}, but {len(admitted_ids)} were admitted and {len(stored)} are stored"
    for arrival in arrivals:
        row = stored.get(arrival.external_id)
        if arrival.error:
            yield f"{arrival.external_id}: {arrival.error}"
        elif not (arrival.has_exited or arrival.is_refused):
            expected_code = study.codes[arrival.expected_outcome]
            codes = {*arrival.seen_codes, row["code"] if row else expected_code}
            if not arrival.seen_codes or codes != {expected_code}:
                yield f"{arrival.external_id}: expected the code {expected_code}, but got {codes}"
        if row:
            expected_cents = [arrival.cents | {"waiting": cents} for cents in arrival.get_wait_cents()]
            if row["cents"] not in expected_cents:
                yield f"{arrival.external_id}: expected {expected_cents}, but the ledger has {row['cents']}"
            if row["code"] and row["bonus_cents"] != sum(row["cents"].values()):
                yield f"{arrival.external_id}: the bonus of {row['bonus_cents']} differs from {row['cents']}"


def main():
    args = support.parse_options(__doc__, arrivals=500, capacity=400, seconds=300, seed=0, database="", redis="")
    rng = random.Random(args.seed)
    with support.temporary_installation(args.database, args.redis) as site:
        link = support.call_in_installation(site, "benchmarks.crowd_seeding.create_study", SETTINGS, args.capacity)
        study = Study(site.serve("--no-workers").port, **link)
        arrivals = [Arrival(study, index, random.Random(rng.random())) for index in range(args.arrivals)]
        uvloop.run(run_arrivals(arrivals, args.seconds, rng))
        stored = support.call_in_installation(site, "benchmarks.crowd_seeding.accept_dialogues_and_read_ledger")
        time_link_page(study, support.call_in_installation(site, "benchmarks.seeding.create_admin_session"))
    participants = stored["participants"]
    errors = list(iter_errors(study, arrivals, participants, args.capacity))
    results = {
        "errors": errors,
        "admitted": len(participants),
        "refused": sum(arrival.is_refused for arrival in arrivals),
        "exited": Counter(arrival.exit_step for arrival in arrivals if arrival.has_exited),
        "outcomes": stored["funnel"]["outcomes"],
        "ledger_cents": sum(sum(row["cents"].values()) for row in participants.values()),
        "waits_near_a_whole_minute": sum(len(arrival.get_wait_cents()) > 1 for arrival in arrivals),
        "p95_ms": {
            name: round(1000 * support.compute_percentile(seconds, 0.95))
            for name, seconds in study.page_seconds.items()
        },
    }
    support.print_results(results, args.json)
    sys.exit(bool(errors))


if __name__ == "__main__":
    main()
