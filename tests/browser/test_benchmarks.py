import re

import psutil
import pytest
from playwright.sync_api import expect

from duologue.jobs.models import Job
from modeling.engine.selftest.fixtures import generate_colour_dialogues
from tests.browser.conftest import PHONE, check_layout, click_button, click_link
from tests.corpus.test_releases import create_test_release
from tests.support.projects import add_dialogues
from tests.support.releases import build_distinct_dialogues
from tests.support.runs import create_finished_run, make_prefix_replier

pytestmark = pytest.mark.slow


def test_models_with_and_without_the_article_can_be_trained_compared_and_chatted_with(live, browser, cast):
    dialogues = generate_colour_dialogues(2100)
    for index, dialogue in enumerate(dialogues):
        dialogue["article"]["text"] += f"\n{index * 7919 % 10007} {index**3} {index**5}"  # avoids near-duplicates
        dialogue["utterances"][0]["text"] += str(index)
    add_dialogues(cast.project, dialogues)
    create_test_release(cast.project)
    server = live.serve()
    admin = browser.open_page(f"{server.url}/p/{cast.project.pk}/runs/", cast.admin)
    expect(admin.locator("#workers")).to_contain_text("gpu")
    admin.get_by_label("BM25", exact=True).uncheck()
    admin.get_by_label("Compute BERTScore").uncheck()
    admin.get_by_label("GRU").check()
    admin.get_by_label("Also with the article").check()
    admin.get_by_label("Preset").select_option("tiny")
    click_button(admin, "Start the ticked models")
    admin.get_by_role("link", name="GRU with doc · tiny · seed 0").click()
    expect(admin.locator("#metrics div", has_text="F1").locator("b")).to_have_text("100.00", timeout=120_000)
    expect(admin.locator(".curves circle")).to_have_count(3)
    expect(admin.locator(".log")).to_contain_text("Keeping the weights")
    check_layout(admin, "run-done")

    click_link(admin, "Chat with this model")
    colour = re.search("风筝是(..)", admin.locator(".article-text").inner_text())[1]
    for message_count in (2, 4):
        admin.get_by_label("Your message").fill("风筝是什么颜色？")
        admin.get_by_label("Your message").press("Enter")
        expect(admin.locator("#exchange li")).to_have_count(message_count, timeout=60_000)
    expect(admin.locator("#exchange li").nth(1)).to_have_text(colour)
    check_layout(admin, "run-chat")
    assert list(Job.objects.filter(kind="chat_reply").order_by("id").values_list("stage", flat=True))[1] == ""  # cached
    assert not any("torch" in memory_map.path for memory_map in psutil.Process(server.process.pid).memory_maps())

    click_link(admin, "Runs")
    check_layout(admin, "run-list")
    click_link(admin, "Leaderboard")
    expect(admin.locator("#verdicts b")).to_have_text("better")
    admin.get_by_label("Metric for ranks and verdicts").select_option("perplexity")
    click_button(admin, "Save")
    expect(admin.locator("#verdicts")).to_contain_text("betterPPL -")
    check_layout(admin, "run-leaderboard")
    click_link(admin, "Replies")
    expect(admin.locator(".pair").first).to_contain_text(
        re.compile("Retrieved sentence 风筝是.*Gold reply.*GRU with doc", re.S)
    )
    check_layout(admin, "run-replies")


def test_study_from_creation_to_results(live, browser, cast):
    add_dialogues(cast.project, build_distinct_dialogues(12))
    created_release = create_test_release(cast.project)
    for model, reply in (("gru", make_prefix_replier(99)), ("lstm", lambda pair: "嗯")):
        create_finished_run(created_release, cast.admin, reply, model)
    project_url = f"{live.serve('--no-workers').url}/p/{cast.project.pk}"
    admin = browser.open_page(f"{project_url}/studies/", cast.admin)
    expect(admin.get_by_label("Items for each source")).to_have_value("100")
    for label in ("GRU", "LSTM", "reviewer", "second", "third"):
        admin.get_by_label(label).set_checked(label not in ("second", "third"))
    admin.get_by_label("Items for each source").fill("2")
    click_button(admin, "Create the study")
    expect(admin.locator("#rated")).to_have_text("0 / 8")

    def submit_grade(page, rated_count, key=None):
        expect(page.locator("#count")).to_contain_text(re.compile(rf"^\D*{rated_count} "))
        page.locator("body[data-settled]").wait_for()
        page.keyboard.press(key or ("1" if page.locator("#item li").last.inner_text() == "嗯" else "3"))

    laptop = browser.open_page(project_url, cast.reviewer)
    click_link(laptop, "Rating")
    click_link(laptop, "Start")
    submit_grade(laptop, 0, "2")
    submit_grade(laptop, 1, "Backspace")
    expect(laptop.locator(".grades .primary")).to_contain_text("Fair")
    check_layout(laptop, "study-correcting")
    submit_grade(laptop, 1)
    expect(laptop.locator(".grades .primary")).to_have_count(0)
    item_text = laptop.locator("#item").inner_text()
    laptop.reload()
    assert laptop.locator("#item").inner_text() == item_text
    phone = browser.open_page(
        f"{project_url}/rate/{cast.project.studies.get().pk}/", cast.first, locale="zh-CN", **PHONE
    )
    check_layout(phone, "study-rating")
    for page, rated_counts in ((laptop, range(1, 4)), (phone, range(4))):
        for rated_count in rated_counts:
            submit_grade(page, rated_count)
        expect(page.locator(".empty")).to_be_visible()

    admin.reload()
    expect(admin.locator("#means b")).to_have_text(["3.00", "1.00"])
    expect(admin.locator("#results")).to_contain_text("interval): 1.00")
    check_layout(admin, "study-results")
    click_link(admin, "Leaderboard")
    expect(admin.locator("#models tbody tr", has_not_text="Control").locator("td:last-child")).to_have_text(
        ["3.00", "1.00"]
    )
