"""10,000 messages while sockets drop at random and the server is killed."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from annotation.rooms.log_reader import load_room_state
from tests.support.data import generate_labelled_news
from tests.support.projects import add_articles, agree_on_scenario, create_member, create_room, create_session_key
from tests.support.sockets import SimulatedAnnotator, get_room_socket_path

pytestmark = pytest.mark.slow

ROOM_COUNT = 25
MESSAGES_PER_ROOM = 400
KILL_COUNT = 3


def test_acknowledged_messages_reach_both_clients_once_and_in_order(live, project):
    add_articles(project, generate_labelled_news(ROOM_COUNT, ["体育"]))
    users = [create_member(project, f"p{number}", "annotator") for number in range(2 * ROOM_COUNT)]
    rooms = [
        agree_on_scenario(create_room(project, first, second))
        for first, second in zip(users[::2], users[1::2], strict=True)
    ]
    annotators = [
        SimulatedAnnotator(
            get_room_socket_path(room),
            create_session_key(seat.user),
            seat.speaker,
            message_count=MESSAGES_PER_ROOM,
            drop_probability=0.02,
        )
        for room in rooms
        for seat in room.seats.all()
    ]
    server = live.serve("--no-workers")

    async def kill_server_periodically():
        for kill_number in range(1, KILL_COUNT + 1):
            threshold = 2 * ROOM_COUNT * MESSAGES_PER_ROOM * kill_number / (KILL_COUNT + 1)
            while sum(len(annotator.received_events) for annotator in annotators) < threshold:
                await asyncio.sleep(0.02)
            server.kill()
            await asyncio.to_thread(server.restart)

    async def run_clients():
        async with asyncio.timeout(240):
            await asyncio.gather(kill_server_periodically(), *(annotator.chat(server.port) for annotator in annotators))

    with ThreadPoolExecutor(1) as executor:
        executor.submit(asyncio.run, run_clients()).result()
    expected = [f"第{index}句话" for index in range(MESSAGES_PER_ROOM)]
    assert all(
        annotator.utterance_texts == expected and annotator.disconnect_count > KILL_COUNT for annotator in annotators
    )
    assert all(
        [utterance["text"] for utterance in load_room_state(room).get_utterances()] == expected for room in rooms
    )
