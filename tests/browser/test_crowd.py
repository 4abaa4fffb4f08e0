"""From a join link to a completion code on two phones, one in each language."""

import json

import pytest
from playwright.sync_api import expect

from tests.browser.conftest import PHONE, check_layout, click_button, click_link, send_message
from tests.support.data import MARATHON, MARATHON_UTTERANCES, generate_news_text
from tests.support.projects import add_articles, configure_project

pytestmark = pytest.mark.slow

LABELS = {
    "en-GB": "I agree|Send|I have read this|Start|I am ready|Finish|Continue",
    "zh-CN": "我同意|发送|我已阅读|开始|准备好了|结束对话|继续",
}


class Phone:
    def __init__(self, browser, url, locale):
        self.page = browser.open_page(url, locale=locale, **PHONE)
        self.locale = locale
        self._labels = dict(zip(LABELS["en-GB"].split("|"), LABELS[locale].split("|"), strict=True))

    def click(self, label, click=click_button):
        click(self.page, self._labels[label])

    def check_layout(self, name):
        check_layout(self.page, f"crowd-{name}-{self.locale}")

    def say(self, index):
        send_message(self.page, MARATHON_UTTERANCES[index])
        expect(self.page.locator("#talk li").nth(index)).to_be_visible()


def test_two_strangers_go_from_a_join_link_to_their_codes(live, browser, cast):
    project = cast.project
    configure_project(
        project,
        pay={"rate": 2.5},
        rules={"min_turns": 2},
        protocol={"scenario": "none"},
        speakers={speaker: {"rules": ["turns"]} for speaker in "AB"},
        crowd={"dialogues_to_finish": 1, "wait_rate": 0.1, "has_practice_room": True},
        quiz=[{"text": "可以照抄吗？", "choices": ["可以", "不可以"], "answer": "不可以"}],
        final_questionnaire=[{"text": "有趣吗？"}],
    )
    add_articles(project, [MARATHON, {"label": "体育", "text": generate_news_text("体育", 1)}])
    server = live.serve("--no-workers")
    live.start("worker", "--queue", "chat")
    admin_page = browser.open_page(f"{server.url}/p/{project.pk}/settings/", cast.admin)
    click_link(admin_page, "Crowd")
    admin_page.get_by_label("Team").fill("crowd")
    admin_page.get_by_label("Platform", exact=True).select_option("mturk")
    admin_page.get_by_label("Capacity").fill("2")
    click_button(admin_page, "Create link")
    url = admin_page.locator("#join-url").inner_text()

    phones = [Phone(browser, f"{url}?workerId=worker{index}", locale) for index, locale in enumerate(LABELS)]
    for phone in phones:
        phone.check_layout("consent")
        phone.click("I agree")
        phone.page.get_by_label("不可以").check()
        phone.check_layout("quiz")
        phone.click("Send")
        phone.click("I have read this")
        phone.click("Start")
        for index in (0, 2):
            phone.say(index)
            expect(phone.page.locator("#talk li")).to_have_count(index + 2)
        phone.check_layout("practice")
        phone.click("Finish")
        phone.click("Continue", click_link)
    phones[0].click("Start")
    expect(phones[0].page.locator("#wait-terms")).to_contain_text("Each started minute of waiting pays 0.10")
    phones[0].check_layout("waiting")
    phones[1].click("Start")
    for phone in phones:
        phone.click("I am ready")
    phones.sort(key=lambda phone: json.loads(phone.page.locator("#setup").text_content())["speaker"])
    for index in range(4):
        phones[index % 2].say(index)
    for phone in phones:
        phone.check_layout("room")
        phone.click("Finish")
    for phone in phones:
        phone.click("Continue", click_link)
        phone.page.get_by_role("radio").nth(3).check()
        phone.click("Send")
        expect(phone.page.locator("#code")).to_have_text(project.join_links.get().codes["done"])
        phone.check_layout("code")
    assert project.dialogues.count() == 1

    admin_page.reload()
    click_button(admin_page, "Export: Approvals (2)")
    check_layout(admin_page, "crowd-link")
    with admin_page.expect_download() as download:
        admin_page.locator("#payments a").click()
    assert download.value.path().read_text() == "worker0\nworker1\n"
