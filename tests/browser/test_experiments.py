"""From two releases to a learning curve and a significant pairwise result."""

import pytest
from playwright.sync_api import expect

from modeling.models import Item
from modeling.models.studies import FIRST, SECOND
from tests.browser.conftest import PHONE, check_layout, click_button, click_link
from tests.corpus.test_releases import create_test_release
from tests.support.model_server import build_answer, serve_model
from tests.support.projects import add_dialogues
from tests.support.releases import build_lookup_dialogues

pytestmark = pytest.mark.slow

RUNS_TIMEOUT_MS = 240_000


def test_two_releases_lead_to_a_learning_curve_and_a_significant_pairwise_result(live, browser, cast):
    cast.admin.is_site_admin = True
    cast.admin.save()
    for project, label in ((cast.project, "a"), (cast.elsewhere, "b")):
        add_dialogues(project, build_lookup_dialogues(label, 80))
        create_test_release(project, held_out_percent=25)
    root = f"http://127.0.0.1:{live.serve().port}/p/{cast.project.pk}"
    page = browser.open_page(f"{root}/runs/", cast.admin)
    page.get_by_text("Training data", exact=True).click()
    page.get_by_label("elsewhere v1").check()
    page.get_by_label("Compute BERTScore").uncheck()
    check_layout(page, "experiment-run-form")
    click_button(page, "Start the ticked models")
    expect(page.get_by_text("Dialogues excluded for overlap")).to_be_visible(timeout=RUNS_TIMEOUT_MS)

    page.goto(f"{root}/experiments/")
    page.get_by_label("Seeds").fill("0, 1")
    page.get_by_label("Compute BERTScore").uncheck()
    check_layout(page, "experiment-form")
    click_button(page, "Start the experiment")
    expect(page.locator("#experiment tr")).to_have_count(7)
    check_layout(page, "experiment-progress")
    expect(page.locator(".learning-curve circle")).to_have_count(4, timeout=RUNS_TIMEOUT_MS)
    expect(page.locator("#verdicts")).to_contain_text("Trained on 100%, against 50%")
    check_layout(page, "experiment-curve")
    check_layout(browser.open_page(page.url, cast.admin, locale="zh-CN", **PHONE), "experiment-curve-phone")

    foreign_run, *_samples, own_run = cast.project.runs.order_by("id")
    click_link(page, "Leaderboard")
    page.get_by_label("First row").select_option(str(own_run.pk))
    page.get_by_label("Second row").select_option(str(foreign_run.pk))
    click_button(page, "Compare")
    expect(page.locator("#verdicts b")).to_have_text("better")
    check_layout(page, "experiment-comparison")

    click_link(page, "Blind studies")
    click_link(page, "Two replies")
    expect(page.locator("#sample-size")).to_contain_text("194")
    for run in (own_run, foreign_run):
        page.get_by_label(f"#{run.pk} BM25").check()
    page.get_by_label("Questions").fill("哪句接得更好？")
    page.get_by_label("Comparisons for each pair").fill("14")
    page.get_by_label("Attention checks").fill("1")
    check_layout(page, "pairwise-form")
    click_button(page, "Create the study")
    study_url = page.url
    with serve_model(lambda request: build_answer("1")) as server:
        page.get_by_text("A model as rater").click()
        page.get_by_label("Address of").fill(server.url)
        page.get_by_label("name there").fill("my-model")
        check_layout(page, "pairwise-open")
        click_button(page, "Let it rate")
        expect(page.locator("#state")).to_have_text("Done", timeout=60_000)

    rater = browser.open_page(f"{root}/rate/", cast.first, locale="zh-CN", **PHONE)
    click_link(rater, "开始")
    check_layout(rater, "pairwise-rating")
    while rater.locator("[name=item]").count():
        item = Item.objects.get(pk=rater.locator("[name=item]").input_value())
        grade = item.expected_grade or item.entries.get(source__run=own_run).side
        with rater.expect_navigation():
            rater.get_by_role("button", name={FIRST: "前者", SECOND: "后者"}[grade]).click()
    page.goto(study_url)
    expect(page.locator("#verdicts")).to_contain_text(
        "“BM25” against “BM25, trained on elsewhere v1”significantly better"
    )
    expect(page.locator("#model-0-wins")).to_contain_text("my-model (model-labelled)")
    check_layout(page, "pairwise-results")
