"""The room in a real browser, on an origin that is not a secure context."""

import pytest
from playwright.sync_api import expect

from annotation.rooms.log_reader import load_room_state
from tests.annotation.test_rules import PASSAGE
from tests.browser.conftest import INSECURE_HOST, PHONE, check_layout, click_button, click_link, send_message
from tests.support.data import ARTICLES, MARATHON_UTTERANCES, UNGROUNDED_UTTERANCES
from tests.support.projects import add_articles, agree_on_scenario, send_utterances

pytestmark = pytest.mark.slow


@pytest.fixture
def server(live, room):
    live.environment["DUOLOGUE_HOSTS"] = INSECURE_HOST
    agree_on_scenario(room)
    return live.serve("--no-workers")


@pytest.fixture
def open_project_page(server, browser, room):
    def open_page(user, path=f"rooms/{room.pk}/", **options):
        page = browser.open_page(f"http://{INSECURE_HOST}:{server.port}/p/{room.project_id}/{path}", user, **options)
        assert not page.evaluate("isSecureContext")
        expect(page.locator("#scenario:not([hidden]), #lobby [data-state], .top + main h1").first).to_be_visible()
        return page

    return open_page


def locate_bubbles(page):
    return page.locator("#talk .bubble")


def load_utterance_data(room):
    return [event.data for event in load_room_state(room).utterance_events]


def dispatch_events(page, *events):
    """Dispatches `events` synchronously, as a browser does for a single keystroke."""
    page.locator("#draft").evaluate(
        """(textarea, events) => events.forEach(([type, init]) => textarea.dispatchEvent(
            new (type === "keydown" ? KeyboardEvent : CompositionEvent)(type, { bubbles: true, cancelable: true, ...init })))""",
        events,
    )


def test_enter_sends_unless_it_selects_an_ime_candidate(open_project_page, cast):
    first, second = open_project_page(cast.first), open_project_page(cast.second)
    first.locator("#draft").focus()
    ime = first.context.new_cdp_session(first)
    ime.send("Input.imeSetComposition", {"text": "nihao", "selectionStart": 5, "selectionEnd": 5})
    ime.send("Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": "Enter", "windowsVirtualKeyCode": 229})
    ime.send("Input.insertText", {"text": "你好"})
    expect(first.locator("#draft")).to_have_value("你好")
    first.keyboard.press("Enter")
    expect(locate_bubbles(second)).to_have_text(["你好"])

    enter_key = ["keydown", {"key": "Enter", "keyCode": 229}]
    second.locator("#draft").fill("早上好")
    dispatch_events(second, ["compositionstart", {}], ["compositionend", {}], enter_key)  # Safari's order
    expect(second.locator("#draft")).to_have_value("早上好")
    dispatch_events(second, enter_key)  # a real Enter, under an input method that marks every key
    expect(locate_bubbles(first)).to_have_text(["你好", "早上好"])


def test_refused_message_stays_in_the_draft_and_copied_spans_are_highlighted(open_project_page, cast):
    first = open_project_page(cast.first, locale="zh-CN")
    send_message(first, f"😀听说{PASSAGE[:17]}呢")
    expect(first.locator("#draft")).to_have_value(f"😀听说{PASSAGE[:17]}呢")
    expect(first.locator("#marks mark")).to_have_text(PASSAGE[:17])
    expect(first.locator("#article mark")).to_have_text(PASSAGE[:17])
    check_layout(first, "room-refused")
    send_message(first, "<img src=x onerror=alert(1)> 青岚湖")
    expect(locate_bubbles(first)).to_have_text(["<img src=x onerror=alert(1)> 青岚湖"])
    expect(first.locator("#article mark")).to_have_count(0)
    expect(first.locator("#mention")).to_have_text("已聊到文章")


def test_draft_persistence_tab_sync_typing_presence_and_retraction(open_project_page, cast):
    first, second = open_project_page(cast.first), open_project_page(cast.second)
    send_message(first, "第一句话")
    second.locator("#draft").press_sequentially("还没写完")
    expect(first.locator("#activity")).to_have_text("second is typing…")
    second.reload()
    expect(second.locator("#draft")).to_have_value("还没写完")
    expect(locate_bubbles(first)).to_have_text(["第一句话"])

    other_tab = second.context.new_page()
    other_tab.goto(second.url)
    expect(other_tab.locator("#draft")).to_have_value("还没写完")
    click_button(other_tab, "Send")
    expect(locate_bubbles(second)).to_have_text(["第一句话", "还没写完"])
    expect(second.locator("#draft")).to_have_value("")
    expect(first.locator("#retract")).to_have_count(0)
    click_button(second, "Take back")
    expect(locate_bubbles(first)).to_have_text(["第一句话"])
    for tab in (second, other_tab):
        expect(tab.locator("#draft")).to_have_value("还没写完")
    second.context.close()
    expect(first.locator("#activity")).to_have_text("second is not connected")


def test_a_message_sent_while_the_server_is_down_arrives_once(server, open_project_page, cast, room):
    first, second = open_project_page(cast.first), open_project_page(cast.second)
    server.kill()
    send_message(first, "服务器不在的时候说的")
    expect(first.locator("#offline")).to_be_visible()
    expect(first.locator("#unsent")).to_contain_text("Sending…")
    url = first.url
    first.goto("about:blank")
    server.restart()
    first.goto(url)
    expect(locate_bubbles(second)).to_have_text(["服务器不在的时候说的"])
    expect(first.locator("#unsent li")).to_have_count(0)
    assert len(load_utterance_data(room)) == 1


def test_dead_socket_is_detected_and_missed_events_are_replayed(open_project_page, cast, room):
    second = open_project_page(cast.second)
    dead_socket_indexes = set()
    sockets = []

    def proxy_socket(client_socket):
        server_socket = client_socket.connect_to_server()
        socket_index = len(sockets)
        sockets.append(client_socket)
        server_socket.on_message(lambda message: socket_index in dead_socket_indexes or client_socket.send(message))

    second.route_web_socket("**/ws/**", proxy_socket)
    second.reload()
    expect(second.locator("#scenario")).to_be_visible()
    dead_socket_indexes.add(0)
    send_utterances(room, MARATHON_UTTERANCES[:1])
    second.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    expect(locate_bubbles(second)).to_have_text(MARATHON_UTTERANCES[:1])
    assert len(sockets) == 2


def test_markup_is_shown_as_text_to_the_partner(open_project_page, cast):
    first, second = open_project_page(cast.first), open_project_page(cast.second)
    markup = "<b>粗</b><img src=x onerror=alert(1)>&amp;"
    send_message(first, markup)
    expect(locate_bubbles(second)).to_have_text([markup])


def test_lone_surrogate_does_not_block_the_outbox(open_project_page, cast):
    first = open_project_page(cast.first)
    first.locator("#draft").evaluate(r"box => { box.value = '你好\ud83d'; box.dispatchEvent(new InputEvent('input')) }")
    click_button(first, "Send")
    expect(locate_bubbles(first)).to_have_text(["你好\ufffd"])


def test_typing_time_and_pasted_share_are_recorded(open_project_page, cast, room):
    first = open_project_page(cast.first)
    first.locator("#draft").press_sequentially("abcdef", delay=60)
    for keys in ("Shift+ArrowLeft", "Shift+ArrowLeft", "ControlOrMeta+c", "End", "ControlOrMeta+v", "Enter"):
        first.keyboard.press(keys)
    expect(locate_bubbles(first)).to_have_text(["abcdefef"])
    assert load_utterance_data(room)[0]["pasted"] == 0.25 and load_utterance_data(room)[0]["seconds"] >= 0.25


def test_article_and_draft_stay_visible_above_a_phone_keyboard(open_project_page, cast, room):
    send_utterances(room, MARATHON_UTTERANCES[:6])
    first = open_project_page(cast.first, locale="zh-CN", **PHONE)
    check_layout(first, "room-phone")
    first.set_viewport_size({"width": 390, "height": 400})
    first.locator("#draft").fill("键盘弹出来以后还看得见吗")
    for selector in ("#draft", "#send", "#reading", "#scenario"):
        expect(first.locator(selector)).to_be_in_viewport(ratio=0.99)
    expect(locate_bubbles(first).last).to_be_in_viewport()
    check_layout(first, "room-phone-keyboard")


def test_pause_resume_with_tab_notification_and_mention_claim(open_project_page, cast, room):
    send_utterances(room, UNGROUNDED_UTTERANCES)
    first, second = open_project_page(cast.first), open_project_page(cast.second)
    click_button(first, "Pause")
    expect(second.locator("#ended")).to_contain_text("first paused the room")
    first.add_init_script(
        "window.tones = 0; OscillatorNode.prototype.start = () => tones++; OscillatorNode.prototype.stop = () => {}"
    )
    for page in (first, second):
        click_link(page, "Continue")
    click_button(first, "Resume")
    expect(second.get_by_text("Your partner is waiting")).to_be_visible()
    check_layout(first, "lobby-waiting")
    click_button(second, "Start")
    expect(first).to_have_title("● Partner found!")
    assert first.evaluate("tones") == 2
    check_layout(first, "lobby-offer")
    for page in (first, second):
        click_button(page, "I am ready")
    expect(locate_bubbles(first)).to_have_count(20)
    click_button(first, "We did mention it")
    first.get_by_label("This utterance").select_option(index=2)
    first.get_by_label("refers to this sentence").select_option(index=1)
    check_layout(first, "room-claim")
    click_button(first, "Save")
    expect(second.get_by_role("button", name="Finish")).to_be_visible()
    assert load_room_state(room).claim == {"utterance": 1, "sentence": ARTICLES[0]["title"]}


def test_report_leave_and_admin_observer(open_project_page, cast, room):
    add_articles(cast.project, ARTICLES[1:2])
    first, second, admin = open_project_page(cast.first), open_project_page(cast.second), open_project_page(cast.admin)
    send_message(first, "管理员也看得到")
    expect(locate_bubbles(admin)).to_have_text(["管理员也看得到"])
    click_button(second, "Report article")
    second.get_by_label("What is wrong with it?").fill("看不懂")
    click_button(second, "Report")
    for page in (first, second):
        expect(page.locator("#article h2")).to_have_text(ARTICLES[1]["title"])
    check_layout(first, "room-scenario")
    click_button(first, "Leave")
    click_button(first, "Leave the room")
    expect(second.locator("#ended")).to_contain_text("first left the room")
    click_link(admin, "Rooms")
    expect(admin.locator("tbody")).to_contain_text("first left")
    expect(admin.locator("tbody")).to_contain_text("second reported the article")
