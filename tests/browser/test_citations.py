"""From a wrong score typed in a room to a cited, corrected utterance in a release."""

import json

import pytest
from playwright.sync_api import expect

from corpus.releases.building import create_release
from corpus.releases.options import ReleaseOptions
from duologue.tracker import Tracker
from tests.browser.conftest import PHONE, check_layout, click_button, send_message
from tests.support.data import HAT_TRICK, MATCH_REPORT, RIGHT_SCORE, UNGROUNDED_UTTERANCES, WRONG_SCORE, find_sentence
from tests.support.projects import add_articles, agree_on_scenario, create_room, send_utterances

pytestmark = pytest.mark.slow

SIDEWAYS = PHONE | {"viewport": {"width": 760, "height": 390}}


@pytest.mark.parametrize(("name", "device"), [("phone", PHONE), ("sideways", SIDEWAYS)])
def test_a_wrong_score_is_corrected_cited_and_released(live, browser, cast, tmp_path, name, device):
    add_articles(cast.project, [MATCH_REPORT])
    room = agree_on_scenario(create_room(cast.project, cast.first, cast.second))
    root = f"http://127.0.0.1:{live.serve('--no-workers').port}/p/{cast.project.pk}"
    first = browser.open_page(f"{root}/rooms/{room.pk}/", cast.first, locale="zh-CN", **device)
    second = browser.open_page(f"{root}/rooms/{room.pk}/", cast.second)

    send_message(first, WRONG_SCORE)
    expect(first.locator("#conflict")).to_contain_text("你写的是“4-0”，文章里是“5-0”。")
    expect(first.locator("#draft")).to_have_value(WRONG_SCORE)
    expect(first.locator(".cited")).to_contain_text("5-0")
    check_layout(first, f"room-conflict-{name}")
    send_message(first, RIGHT_SCORE)
    expect(second.locator("#talk .bubble")).to_have_text([RIGHT_SCORE])
    expect(first.locator("#conflict")).to_be_hidden()

    send_message(second, "那个体育场是2012年建成的。")
    click_button(second, "Send anyway")
    expect(first.locator("#talk .bubble")).to_have_count(2)
    send_message(first, HAT_TRICK)
    first.locator("#talk .bubble").nth(2).click()
    expect(first.locator(".cited")).to_contain_text("帽子戏法")
    second.locator("#talk .bubble").nth(2).press("Enter")
    expect(second.locator(".cited")).to_contain_text("帽子戏法")
    expect(second.locator(".sentence[role=button]")).to_have_count(0)
    first.get_by_role("button", name="小球童").click()
    for page in (first, second):
        expect(page.locator(".cited")).to_contain_text("小球童")
    check_layout(first, f"room-citation-{name}")
    check_layout(second, "room-citation")

    send_utterances(room, UNGROUNDED_UTTERANCES)
    expect(second.locator("#talk .bubble")).to_have_count(23)
    first.locator("#confirm").click()
    expect(second.locator("#confirm")).to_have_class("small primary")
    second.locator("#confirm").click()
    expect(first.locator("#ended")).to_be_visible()

    review = browser.open_page(f"{root}/review/", cast.reviewer, **(device if name == "phone" else {}))
    expect(review.locator("#flags")).to_contain_text("2012年, but the article says 2009年")
    review.locator(".bubble").nth(0).click()
    review.get_by_role("button", name="上座纪录").click()
    expect(review.locator(".citations").nth(0)).to_contain_text("Set by a reviewer")
    review.get_by_role("button", name="5-0").click()
    expect(review.locator(".citations").nth(0).locator("q")).to_have_count(2)
    check_layout(review, f"review-citations-{name}")
    click_button(review, "Accept")
    expect(review.locator(".bubble")).to_have_count(0)

    report = browser.open_page(f"{root}/report/", cast.admin)
    expect(report.get_by_text("the highest annotators")).to_be_visible()
    check_layout(report, "report-grounding")
    create_release(project=cast.project, options=ReleaseOptions(), tracker=Tracker(), output_directory=tmp_path / "out")
    utterances = json.loads(b"".join(path.read_bytes() for path in (tmp_path / "out").glob("*.jsonl")))["utterances"]
    score, crowd, stadium, ball = (
        find_sentence(MATCH_REPORT["text"], text) for text in ("5-0", "上座", "2009", "球童")
    )
    assert [(row["citation_source"], row["citations"], len(row["conflicts"])) for row in utterances[:3]] == [
        ("reviewer", [crowd, score], 0),
        ("automatic", [stadium], 1),
        ("author", [ball], 0),
    ]
    assert utterances[0]["text"] == RIGHT_SCORE
