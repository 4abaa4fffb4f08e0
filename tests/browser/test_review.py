import pytest
from playwright.sync_api import expect

from annotation.models import Credit
from tests.annotation.test_rules import PASSAGE
from tests.browser.conftest import check_layout, click_button, click_link, send_message
from tests.support.data import MARATHON, MARATHON_UTTERANCES, build_delivery_record
from tests.support.projects import add_articles, create_finished_dialogue, deliver_records

pytestmark = pytest.mark.slow


def press_verdict_key(page, key):
    expect(page.locator("body[data-settled] #verdict")).to_be_visible()
    page.keyboard.press(key)


def test_return_rework_and_accept_by_keyboard(live, browser, cast):
    add_articles(cast.project, [MARATHON])
    texts = [*MARATHON_UTTERANCES[:18], "有事打13800138000。", MARATHON_UTTERANCES[19]]
    dialogue = create_finished_dialogue(cast.project, cast.first, cast.second, texts)
    (next_delivery,) = deliver_records(cast.project, [build_delivery_record(1)])
    url = live.serve("--no-workers").url

    reviewer = browser.open_page(url, cast.reviewer)
    expect(reviewer.locator(".talk mark.personal")).to_have_text("13800138000")
    press_verdict_key(reviewer, "r")
    expect(reviewer.get_by_text("Give the authors a reason.")).to_be_visible()
    click_button(reviewer, "Comment on utterance 2")
    reviewer.keyboard.type("dull, rather add a detail")
    reviewer.keyboard.press("Enter")
    click_button(reviewer, "Not personal: clear it")
    expect(reviewer.get_by_role("button", name="Mask it again")).to_be_visible()
    reviewer.keyboard.press("2")
    check_layout(reviewer, "review-verdict")
    press_verdict_key(reviewer, "r")
    expect(reviewer.locator("h1")).to_contain_text(f"#{next_delivery['dialogue']}")
    press_verdict_key(reviewer, "a")
    expect(reviewer.get_by_text("Nothing to review")).to_be_visible()

    def open_rework(user):
        page = browser.open_page(url, user)
        page.on("dialog", lambda dialog: dialog.accept())
        for link in ("Show them", MARATHON["title"], "Rework it"):
            click_link(page, link)
        return page

    second = open_rework(cast.second)
    expect(second.get_by_text("Abrupt change of subject")).to_be_visible()
    expect(second.get_by_text("dull, rather add a detail")).to_be_visible()
    expect(second.get_by_label("Utterance 1", exact=True)).to_have_count(0)
    second.get_by_label("Utterance 2", exact=True).fill(PASSAGE)
    click_button(second, "Confirm")
    expect(second.locator("#standing")).to_contain_text("Copied from the article")
    check_layout(second, "review-rework")
    second.get_by_label("Utterance 2", exact=True).fill("别提了，昨天冒雨跑了个半马，腿还没缓过来。")
    click_button(second, "Delete the exchange from utterance 19")
    expect(second.locator("#standing")).to_contain_text("Too few turns")
    click_button(second, "Go on in the room")

    first = browser.open_page(url, cast.first)
    for button in ("Resume", "I am ready"):
        for page in (first, second):
            click_button(page, button)
    expect(first.locator("#talk li")).to_have_count(18)
    send_message(first, "电梯来了，先上去吧。")
    send_message(second, "好，中午再说。")
    expect(first.locator("#talk li")).to_have_count(20)
    click_button(first, "Finish")
    click_button(second, "Finish")
    expect(first.locator("#ended")).to_contain_text("goes to review")

    click_link(reviewer, "Look again")
    expect(reviewer.locator("#changes ins").first).to_have_text("冒雨")
    check_layout(reviewer, "review-diff")
    press_verdict_key(reviewer, "a")
    expect(reviewer.get_by_text("Nothing to review")).to_be_visible()
    click_link(first, "Work done")
    expect(first.locator(".figures div").first).to_have_text("1Accepted")
    assert list(Credit.objects.filter(dialogue=dialogue).values_list("quantity", flat=True)) == [1, 1]
