"""The room and the lobby with delayed commands, double clicks, idle partners and small screens."""

import json
import re
from datetime import timedelta
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
from django.utils import timezone
from playwright.sync_api import expect

from annotation.guidelines import publish_guidelines
from annotation.live.sockets import MAX_SOCKETS_PER_USER
from annotation.models import Room
from annotation.rooms.log import append_server_event
from annotation.rooms.log_reader import load_room_state
from tests.annotation.test_isolation import fill_room
from tests.annotation.test_rules import PASSAGE
from tests.browser.conftest import PHONE, check_layout, click_button, click_link, send_message
from tests.browser.test_room import locate_bubbles
from tests.support.data import ARTICLES, MARATHON_UTTERANCES
from tests.support.projects import add_articles, agree_on_scenario, send_room_command, send_utterances
from tests.support.servers import wait_until
from tests.support.sockets import SocketClient, get_room_socket_path

pytestmark = pytest.mark.slow

FIVE_LINES = "第一行\n第二行\n第三行\n第四行\n第五行"


@pytest.fixture
def open_page(live, browser, room):
    server = live.serve("--no-workers")

    def open_project_page(user, path=f"rooms/{room.pk}/", **options):
        page = browser.open_page(f"{server.url}/p/{room.project_id}/{path}", user, **options)
        expect(page.locator("#composer, #lobby [data-state]").first).to_be_visible()
        return page

    return open_project_page


def make_disconnectable(page):
    """Returns a dict whose `is_offline` drops every frame of the page's socket. `dropped_types` has the commands."""
    network = {"is_offline": False, "dropped_types": set()}

    def proxy_socket(client_socket):
        def forward_to_server(message):
            if network["is_offline"]:
                network["dropped_types"].add(json.loads(message)["type"])
            else:
                server_socket.send(message)

        server_socket = client_socket.connect_to_server()
        server_socket.on_message(lambda message: network["is_offline"] or client_socket.send(message))
        client_socket.on_message(forward_to_server)

    page.route_web_socket("**/ws/**", proxy_socket)
    page.reload()
    expect(page.locator("#scenario")).to_be_visible()
    return network


def test_commands_given_offline_do_not_act_on_a_changed_room(open_page, cast, room):
    send_utterances(agree_on_scenario(room), ["你今天跑步了吗"])
    second = open_page(cast.second)
    network = make_disconnectable(second)
    network["is_offline"] = True
    send_message(second, "跑了五公里")
    click_button(second, "Pause")
    # Playwright runs the socket's handlers only during a call to the page.
    wait_until(lambda: second.title() and {"say", "pause"} <= network["dropped_types"])
    send_room_command(room, "A", "retract")
    send_utterances(room, ["你吃过饭了吗"])
    send_room_command(room, "A", "pause")
    append_server_event(load_room_state(room), "resume")
    network["is_offline"] = False
    expect(second.locator("#draft")).to_have_value("跑了五公里")
    expect(second.locator("#refusal")).to_contain_text("Your partner changed")
    second.wait_for_function("() => !Object.keys(localStorage).some((key) => key.endsWith(':outbox'))")
    expect(locate_bubbles(second)).to_have_text(["你吃过饭了吗"])
    assert load_room_state(room).phase == "open"


RECORD_CLICKS_AND_COMMANDS = """() => {
  const isRecording = Boolean(window.clicks);
  Object.assign(window, { clicks: [], commandTypes: [] });
  if (isRecording) return;
  addEventListener("click", ({ x, y, timeStamp }) => clicks.push({ x, y, timeMs: performance.timeOrigin + timeStamp }), true);
  const send = WebSocket.prototype.send;
  WebSocket.prototype.send = function (frame) {
    commandTypes.push(JSON.parse(frame).type);
    send.call(this, frame);
  };
}"""


def click_twice(page, name, replacement_name):
    """Double-clicks the button `name`, and returns the types of the commands that the page sent.

    The second click waits for the server's answer to show `replacement_name`. Its timestamp is 250 ms after the
    first click's, however long that takes.
    """
    page.evaluate(RECORD_CLICKS_AND_COMMANDS)
    button = page.get_by_role("button", name=name, exact=True)
    box = button.bounding_box()
    button.click(position={"x": box["width"] - 8, "y": box["height"] / 2})
    expect(page.get_by_role("button", name=replacement_name, exact=True)).to_be_visible()
    (first_click,) = page.evaluate("clicks")
    second_click = {"x": first_click["x"], "y": first_click["y"], "timestamp": (first_click["timeMs"] + 250) / 1000}
    devtools = page.context.new_cdp_session(page)
    for event_type in ("mousePressed", "mouseReleased"):
        devtools.send(
            "Input.dispatchMouseEvent", {"type": event_type, "button": "left", "clickCount": 2, **second_click}
        )
    page.wait_for_function("() => clicks.length === 2")
    return set(page.evaluate("commandTypes")) - {"ping"}


def test_a_double_click_does_not_undo_finish_or_ready(open_page, cast, room):
    send_utterances(agree_on_scenario(room), MARATHON_UTTERANCES)
    first = open_page(cast.first)
    assert click_twice(first, "Finish", "Keep talking") == {"confirm"}
    assert load_room_state(room).confirmed_by == "A"
    send_room_command(room, "B", "confirm")
    add_articles(cast.project, ARTICLES[1:2])
    first, third = (open_page(user, "work/") for user in (cast.first, cast.third))
    assert click_twice(first, "Start", "Stop waiting") == {"start"}
    publish_guidelines(project=cast.project, user=cast.admin, texts={"en": "Say {min_turns} kind things."})
    expect(first.locator("#lobby")).to_contain_text("Say 10 kind things.")
    check_layout(first, "lobby-guidelines")
    for page in (first, third):
        click_button(page, "I have read this")
    click_button(third, "Start")
    expect(first.locator("[data-countdown]")).to_have_text(re.compile(r"^4\d s left"))
    check_layout(first, "lobby-countdown")
    assert click_twice(first, "I am ready", "Stop waiting") == {"ready"}
    expect(first.locator("[data-state]")).to_have_attribute("data-state", "ready")


def test_a_suggestion_keeps_typed_text_and_no_scenario_becomes_a_message(open_page, cast):
    first, second = open_page(cast.first), open_page(cast.second)
    suggestions = first.locator(".suggestions button")
    first.locator("#draft").fill("我们在天台上")
    for index in (0, 1):
        suggestions.nth(index).click()
    expect(first.locator("#draft")).to_have_value(f"我们在天台上\n{suggestions.nth(1).inner_text()}")
    send_message(second, "两个人在操场")
    click_button(first, "Agree")
    expect(first.locator("#unsent-scenario span")).to_have_text("我们在天台上")
    expect(first.locator("#draft")).to_have_value("")


def test_copy_marks_survive_editing(open_page, cast, room):
    agree_on_scenario(room)
    first = open_page(cast.first)
    send_message(first, f"😀{PASSAGE[:17]}")
    expect(first.locator("#marks mark")).to_have_text(PASSAGE[:17])
    for key in ("End", "Backspace", "Home", "x"):
        first.keyboard.press(key)
    expect(first.locator("#marks mark")).to_have_text(PASSAGE[:16])


def test_idle_warning_typing_and_resume_notice(open_page, cast, room):
    agree_on_scenario(room)
    first, second = open_page(cast.first), open_page(cast.second)
    past = timezone.now() - timedelta(minutes=9, seconds=10)
    room.events.update(created_at=past)
    Room.objects.update(deadline=past + timedelta(minutes=10))
    expect(first.locator("#notice")).to_contain_text("The room pauses itself in about")
    first.locator("#draft").press_sequentially("还在写")
    expect(first.locator("#notice")).to_be_hidden()
    second.context.close()
    expect(first.locator("#activity")).to_have_text("second is not connected")
    click_button(first, "Pause")
    expect(first.locator("#resume")).to_be_visible()
    assert Room.objects.get().abandoned_by == cast.second
    click_button(open_page(cast.second, "work/"), "Resume")
    expect(first.locator("#notice")).to_have_text("second is waiting to resume this room.")
    check_layout(first, "room-resume-notice")
    click_link(first, "Resume this room")
    expect(first.get_by_role("button", name="I am ready")).to_be_visible()


def get_transcript_height(page):
    return page.locator("#scroller").bounding_box()["height"]


@pytest.mark.parametrize(
    ("width", "height", "keyboard_height"), [(320, 454, 216), (390, 720, 300), (667, 331, 170), (844, 340, 180)]
)
def test_the_room_is_usable_on_a_phone(open_page, cast, room, width, height, keyboard_height):
    send_utterances(agree_on_scenario(room), MARATHON_UTTERANCES[:7])
    page = open_page(cast.first, locale="zh-CN", **PHONE | {"viewport": {"width": width, "height": height}})
    page.locator("#draft").focus()  # as with a hardware keyboard
    check_layout(page, f"room-{width}")
    assert get_transcript_height(page) >= 120
    expect(page.locator("#exits button:visible")).to_have_count(4)
    for control in page.locator("button:visible, summary:visible, textarea:visible").all():
        expect(control).to_be_in_viewport(ratio=0.9)
        assert min(control.bounding_box()[side] for side in ("width", "height")) >= 44, control.inner_text()
    click_button(page, "标注须知")
    expect(page.locator("#guidelines-dialog")).to_contain_text("至少说 10 轮")
    check_layout(page, f"room-{width}-guidelines")
    click_button(page, "关闭")

    page.locator("#draft").fill(FIVE_LINES)
    page.locator("#draft").press("Enter")
    expect(page.locator("#refusal")).to_be_visible()
    check_layout(page, f"room-{width}-refusal")
    expect(page.locator("#send")).to_be_in_viewport(ratio=0.99)
    assert get_transcript_height(page) >= 70
    page.locator("#draft").press("x")
    page.set_viewport_size({"width": width, "height": height - keyboard_height})
    send_utterances(room, ["对方刚说的话"])
    expect(locate_bubbles(page).last).to_have_text("对方刚说的话")
    check_layout(page, f"room-{width}-keyboard")
    for locator in (locate_bubbles(page).last, page.locator("#send"), page.locator(".draft")):
        expect(locator).to_be_in_viewport(ratio=0.99)
    assert get_transcript_height(page) >= 70


def test_a_long_draft_does_not_hide_the_partners_message(open_page, cast, room):
    send_utterances(agree_on_scenario(room), MARATHON_UTTERANCES[:19])
    page = open_page(cast.first)
    page.locator("#draft").fill(FIVE_LINES)
    send_utterances(room, ["对方刚说的话"])
    expect(locate_bubbles(page).last).to_have_text("对方刚说的话")
    expect(locate_bubbles(page).last).to_be_in_viewport(ratio=0.99)


def test_a_long_room_is_replayed_in_pages_and_the_oldest_of_many_tabs_is_disconnected(open_page, room, cast):
    fill_room(room, [f"第{number}句话" for number in range(450)])
    page = open_page(cast.first, locale="zh-CN", **PHONE)
    expect(page.locator("#talk .bubble")).to_have_count(450)
    send_message(page, "还在吗")
    expect(page.locator("#talk .bubble").last).to_have_text("还在吗")
    server = SimpleNamespace(port=urlsplit(page.url).port)
    for _ in range(MAX_SOCKETS_PER_USER):
        SocketClient(server, get_room_socket_path(room), cast.first)
    expect(page.locator("#too-many-tabs")).to_be_visible()
    check_layout(page, "too-many-tabs")
    page.locator("#too-many-tabs a").click()
    expect(page.locator("#talk .bubble")).to_have_count(451)
    expect(page.locator("#too-many-tabs")).to_be_hidden()
