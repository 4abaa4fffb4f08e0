"""WebSocket clients for the room protocol."""

import asyncio
import json
import random
import uuid

from websockets.asyncio.client import connect as connect_async
from websockets.exceptions import WebSocketException
from websockets.sync.client import connect


def build_cookie_header(key):
    return {"Cookie": f"duologue_session={key}"}


def get_room_socket_path(room):
    return f"/ws/p/{room.project_id}/rooms/{room.pk}/"


class SocketClient:
    def __init__(self, server, path, user, *, origin=None, key=None, **options):
        if user and not key:
            from tests.support.projects import create_session_key  # needs Django, which benchmarks do not set up

            key = create_session_key(user)
        host = f"127.0.0.1:{server.port}"
        headers = build_cookie_header(key) if key else {}
        connection = connect(
            f"ws://{host}{path}", origin=origin or f"http://{host}", additional_headers=headers, proxy=None, **options
        )
        self.socket = connection.__enter__()
        self.utterance_numbers = [0]
        self.resume_number = 0

    def send(self, kind, **fields):
        displayed = {"number": self.utterance_numbers[-1], "resumed": self.resume_number}
        command = {"type": kind, "id": uuid.uuid4().hex, **displayed, **fields}
        self.socket.send(json.dumps(command))
        return command

    def receive_frame(self, *kinds, where=lambda frame: True, timeout_seconds=15):
        while True:
            frame = json.loads(self.socket.recv(timeout_seconds))
            for event in frame.get("events", ()):
                if event["kind"] == "say":
                    self.utterance_numbers.append(event["number"])
                elif event["kind"] == "retract":
                    self.utterance_numbers.pop()
                self.resume_number = frame["status"]["resumed"]
            if frame["type"] in kinds and where(frame):
                return frame

    def receive_event(self, kind, **options):
        frame = self.receive_frame(
            "events", where=lambda frame: any(event["kind"] == kind for event in frame["events"]), **options
        )
        return frame["events"][-1]

    def get_refusal_code(self, kind, **fields):
        self.send(kind, **fields)
        return self.receive_frame("refused")["code"]


class SimulatedAnnotator:
    """Simulates the room page: resumes after its last event number and resends an unacknowledged command."""

    def __init__(self, path, key, speaker, *, message_count=1900, interval_seconds=0, drop_probability=0):
        self.path = path
        self.session_key = key
        self.speaker = speaker
        self.rng = random.Random(path + speaker)
        self.message_count = message_count
        self.interval_seconds = interval_seconds
        self.drop_probability = drop_probability
        self.received_events = []
        self.pending_command = None
        self.disconnect_count = 0

    @property
    def utterance_texts(self):
        return [event["text"] for event in self.received_events if event["kind"] == "say"]

    async def chat(self, port, until=lambda: False):
        options = {
            "origin": f"http://127.0.0.1:{port}",
            "additional_headers": build_cookie_header(self.session_key),
            "proxy": None,
        }
        while len(self.utterance_texts) < self.message_count and not until():
            try:
                async with connect_async(
                    f"ws://127.0.0.1:{port}{self.path}?after={len(self.received_events)}", **options
                ) as socket:
                    await self._exchange_frames(socket, until)
            except OSError, EOFError, WebSocketException:
                self.disconnect_count += 1
                await asyncio.sleep(self.interval_seconds * self.rng.random() + 0.05)

    async def _exchange_frames(self, socket, until):
        if self.pending_command:
            await socket.send(json.dumps(self.pending_command))
        while len(self.utterance_texts) < self.message_count and not until():
            if self.rng.random() < self.drop_probability:
                socket.transport.abort()
            frame = json.loads(await asyncio.wait_for(socket.recv(), 20))
            if frame["type"] == "refused":
                assert frame["code"] == "try_again", frame
                raise OSError
            for event in frame.get("events", ()):
                assert event["number"] == len(self.received_events) + 1
                self.received_events.append(event)
                if self.pending_command and event["id"] == self.pending_command["id"]:
                    self.pending_command = None
            utterance_count = len(self.utterance_texts)
            has_turn = "status" in frame and not frame.get("more") and frame["status"]["turn"] == self.speaker
            if has_turn and not self.pending_command and utterance_count < self.message_count:
                await asyncio.sleep(self.interval_seconds)
                answered_number = self.received_events[-1]["number"] if utterance_count else 0
                self.pending_command = {
                    "type": "say",
                    "id": f"m{utterance_count}",
                    "text": f"第{utterance_count}句话",
                    "number": answered_number,
                }
                await socket.send(json.dumps(self.pending_command))
