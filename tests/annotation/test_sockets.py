import json
import time

import pytest
from django.contrib.sessions.models import Session
from websockets.exceptions import ConnectionClosed, InvalidStatus

from annotation.models import RoomEvent
from annotation.rooms.deadlines import close_room
from tests.annotation.test_rules import PASSAGE
from tests.support.data import MARATHON_UTTERANCES
from tests.support.projects import agree_on_scenario, create_client, create_member, create_room, send_utterances
from tests.support.sockets import SocketClient, get_room_socket_path


@pytest.fixture
def server(live, room):
    agree_on_scenario(room)
    return live.serve("--no-workers")


def wait_for_close_code(client):
    with pytest.raises(ConnectionClosed) as exception_info:
        client.receive_frame("nothing")
    return exception_info.value.rcvd.code


def test_message_is_stored_before_delivery_and_resending_is_idempotent(server, room, cast):
    first, second = (SocketClient(server, get_room_socket_path(room), user) for user in (cast.first, cast.second))
    command = first.send("say", text="<script>你好</script>", seconds=3, pasted=0.5)
    event = second.receive_event("say")
    assert RoomEvent.objects.filter(client_id=command["id"]).exists()
    assert event == {"number": 3, "id": command["id"], "speaker": "A", "kind": "say", "text": command["text"]}
    other_tab = SocketClient(server, f"{get_room_socket_path(room)}?after=2", cast.first)
    assert other_tab.receive_frame("events")["events"] == [event]
    other_tab.send("say", id=command["id"], text=command["text"])
    assert other_tab.receive_frame("stored")["id"] == command["id"] and room.events.count() == 3


@pytest.mark.slow
def test_copied_text_is_refused_with_spans_in_utterance_and_article(server, room, cast):
    first = SocketClient(server, get_room_socket_path(room), cast.first)
    first.send("say", text=f"😀你看，{PASSAGE[:17]}！")
    refusal = first.receive_frame("refused")
    assert (refusal["code"], refusal["in_utterance"]) == ("repetition", [[4, 21]])
    assert room.article.full_text[slice(*refusal["in_article"][0])] == PASSAGE[:17]


@pytest.mark.slow
def test_sockets_reject_foreign_origins_and_unauthorized_users(server, room, cast):
    for origin in ("https://elsewhere.example", "http://127.0.0.1:1", "null"):
        with pytest.raises(InvalidStatus, match="403"):
            SocketClient(server, get_room_socket_path(room), cast.first, origin=origin)
    for user in (None, cast.third, cast.reviewer, cast.outsider):
        assert wait_for_close_code(SocketClient(server, get_room_socket_path(room), user)) == 4403
    assert (
        wait_for_close_code(SocketClient(server, f"/ws/p/{cast.elsewhere.pk}/rooms/{room.pk}/", cast.outsider)) == 4403
    )
    for user in (None, cast.reviewer, cast.outsider):
        assert wait_for_close_code(SocketClient(server, f"/ws/p/{cast.project.pk}/lobby/", user)) == 4403
    assert (
        SocketClient(server, get_room_socket_path(room), cast.admin).get_refusal_code("say", text="我只是看看")
        == "watching"
    )


@pytest.mark.parametrize("revocation", ["role", "session", "seat", "password"])
@pytest.mark.slow
def test_revocation_closes_an_open_socket(server, room, cast, revocation):
    first = SocketClient(server, get_room_socket_path(room), cast.first)
    first.receive_frame("events")
    if revocation == "role":
        create_client(cast.admin).post(f"/p/{cast.project.pk}/people/{cast.first.pk}/roles/", {"roles": ["reviewer"]})
    elif revocation == "seat":
        room.seats.filter(user=cast.first).update(user=cast.third)
    elif revocation == "session":
        Session.objects.all().delete()
    else:
        cast.first.set_unusable_password()
        cast.first.save()
    assert wait_for_close_code(first) == 4403


@pytest.mark.slow
def test_invalid_frames_are_refused_without_affecting_other_rooms(server, room, cast):
    other_room = agree_on_scenario(
        create_room(cast.project, cast.third, create_member(cast.project, "fourth", "annotator"))
    )
    other_room_client = SocketClient(server, get_room_socket_path(other_room), cast.third)
    first = SocketClient(server, get_room_socket_path(room), cast.first)
    malformed_frames = [
        "",
        "[",
        "[]",
        b"\x00",
        '{"type": 1}',
        '{"type": "say", "id": "a", "text": "\\ud800"}',
        "[" * 5000,
    ]
    malformed_frames += [json.dumps({"type": "say", "id": "a", "text": "你好"} | overrides) for overrides in (
        {"id": ""}, {"id": []}, {"type": "finish"}, {"type": "resume"}, {"text": None}, {"text": "a\0"}, {"type": "claim"},
    )]  # fmt: skip
    for frame in malformed_frames:
        first.socket.send(frame)
        assert first.receive_frame("refused")["code"] == "malformed", frame
    assert [first.get_refusal_code("say", text=text) for text in ("\u200b ", "长" * 1001, "长" * 20_000)] == [
        "blank",
        "too_long",
        "too_long",
    ]
    with pytest.raises(ConnectionClosed, match=r"1009|no close frame"):
        first.send("say", text="x" * 2_000_000)
        first.receive_frame("nothing")

    flooding_client = SocketClient(server, get_room_socket_path(room), cast.second)
    for _ in range(45):
        flooding_client.socket.send('{"type": "typing"}')
    assert (flooding_client.receive_frame("refused")["code"], wait_for_close_code(flooding_client)) == (
        "flooding",
        4429,
    )
    other_room_client.send("say", text="这边一切正常")
    assert other_room_client.receive_event("say")["text"] == "这边一切正常" and room.events.count() == 2


@pytest.mark.slow
def test_events_are_delivered_without_a_bus_notification(server, room, cast):
    second = SocketClient(server, get_room_socket_path(room), cast.second)
    second.receive_frame("events")
    number = send_utterances(room, MARATHON_UTTERANCES[:1])  # written by the test process, which sends no notification
    second.send("say", text=MARATHON_UTTERANCES[1], number=number)
    assert second.receive_frame("events", where=lambda frame: frame["status"]["number"] == 4)
    close_room(room)
    assert second.receive_event("close")["number"] == 5


@pytest.mark.services
@pytest.mark.slow
def test_messages_cross_processes_after_an_idle_period(live, server, room, cast):
    other_server = live.serve("--no-workers")
    first = SocketClient(server, get_room_socket_path(room), cast.first)
    second = SocketClient(other_server, get_room_socket_path(room), cast.second)
    for client in (first, second):
        client.receive_frame("presence", where=lambda frame: frame["present"] == ["A", "B"])
    time.sleep(6)  # redis-py's default read timeout is 5 s
    first.send("typing")  # delivered only through the channel layer
    assert second.receive_frame("typing")["speaker"] == "A"
    for index, text in enumerate(MARATHON_UTTERANCES):
        (first, second)[index % 2].send("say", text=text)
        assert [client.receive_event("say")["text"] for client in (first, second)] == [text, text]
    first.socket.close()
    assert second.receive_frame("presence")["present"] == ["B"]


@pytest.mark.services
@pytest.mark.slow
def test_users_on_different_processes_are_paired(live, server, room, cast):
    users = [cast.third, create_member(cast.project, "fourth", "annotator")]
    servers = [server, live.serve("--no-workers")]
    clients = [
        SocketClient(target_server, f"/ws/p/{cast.project.pk}/lobby/", user)
        for target_server, user in zip(servers, users, strict=True)
    ]
    for client in clients:
        client.send("start")
    for client in clients:
        client.receive_frame("view", where=lambda frame: frame["state"] == "offered")
        client.send("ready")
    assert len({client.receive_frame("go")["url"] for client in clients}) == 1
