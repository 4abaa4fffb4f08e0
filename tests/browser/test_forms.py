"""Forms with quick edits, another admin's edits and an expired session."""

import pytest
from django.contrib.sessions.models import Session
from playwright.sync_api import expect

from duologue.accounts.members import get_or_create_team
from tests.browser.conftest import PHONE, check_layout, click_button, click_link
from tests.support.data import build_delivery_record
from tests.support.projects import PASSWORD, deliver_records

pytestmark = pytest.mark.slow


@pytest.fixture
def open_page(live, browser, cast):
    server = live.serve("--no-workers")
    return lambda user, path, **options: browser.open_page(f"{server.url}/p/{cast.project.pk}/{path}", user, **options)


def sign_in(page, user):
    page.get_by_label("Username").fill(user.username)
    page.get_by_label("Password").fill(PASSWORD)
    click_button(page, "Sign in")


def test_a_typed_team_and_a_ticked_role_are_both_saved_and_a_conflict_shows_both(open_page, cast):
    page = open_page(cast.admin, "people/")
    row = page.get_by_role("row").filter(has_text="third")
    row.get_by_label("Team", exact=True).fill("North")
    row.get_by_label("Reviewer").check()
    row.get_by_label("Team lead").check()
    # htmx sends a queued request in the task that ends the previous one, so the class stays until the last answer.
    expect(row.locator(".htmx-request")).to_have_count(0)
    expect(row.get_by_role("status")).to_have_text("Saved.")
    membership = cast.third.memberships.get()
    assert (membership.roles, membership.team.name) == (["annotator", "reviewer", "lead"], "North")

    cast.third.memberships.update(team=get_or_create_team(cast.project, "East"))
    row.get_by_label("Team", exact=True).fill("South")
    page.keyboard.press("Tab")
    expect(row.get_by_role("status")).to_contain_text("changed to “East”")
    check_layout(page, "people-conflict")
    click_button(page, "Save mine")
    expect(row.get_by_role("status")).to_have_text("Saved.")
    assert cast.third.memberships.get().team.name == "South"
    row.get_by_role("button", name="Suspend").click()
    expect(row).to_contain_text("Suspended")


def test_a_roster_is_previewed_and_its_links_survive_a_reload(open_page, cast):
    page = open_page(cast.admin, "people/", locale="zh-CN", **PHONE)
    page.locator("[name=pasted]").fill(
        "用户名 姓名 角色 团队 备注\nyu7 余小雨 标注员、审核员 三组\nhe8 何小禾 老板 三组"
    )
    page.locator("[value=roster]").click()
    expect(page.locator("#roster .errorlist")).to_have_count(1)
    check_layout(page, "roster-preview")
    page.locator("[name=pasted]").fill("yu7 余小雨 标注员、审核员 三组")
    page.locator("[value=roster]").click()
    page.locator("button.primary").click()
    link = page.locator("[data-username=yu7]").inner_text()
    page.reload()
    expect(page.locator("[data-username=yu7]")).to_have_text(link)


def test_typed_text_survives_an_expired_session(open_page, cast):
    deliver_records(cast.project, [build_delivery_record(1)])
    page = open_page(cast.reviewer, "review/")
    page.locator("[name=comment]").fill("写了很久的意见")
    click_button(page, "Comment on utterance 3")
    page.keyboard.type("这一句不通")
    page.get_by_label("Unnatural").check()
    Session.objects.all().delete()
    click_button(page, "Return")
    sign_in(page, cast.reviewer)
    expect(page.locator("#recovered")).to_be_visible()
    check_layout(page, "form-recovered")
    click_button(page, "Return")
    expect(page.locator("h1")).to_have_text("Nothing to review")
    assert cast.project.verdicts.values_list("comment", "notes", "reasons").get() == (
        "写了很久的意见",
        {"2": "这一句不通"},
        ["unnatural"],
    )


def test_typed_text_survives_a_new_csrf_token(open_page, cast):
    page = open_page(cast.admin, "settings/review/")
    page.get_by_label("Reason codes").fill("跑题")
    page.context.clear_cookies(name="duologue_csrf")
    click_button(page, "Save")
    click_link(page, "Open the page again")
    expect(page.get_by_label("Reason codes")).to_have_value("跑题")
    click_button(page, "Save")
    expect(page.locator("h1")).to_have_text("Quality and batches")
    expect(page.locator("#recovered")).to_be_hidden()


def test_a_polling_page_goes_to_sign_in_and_back(open_page, cast):
    page = open_page(cast.admin, "runs/")
    Session.objects.all().delete()
    expect(page.locator("h1")).to_have_text("Sign in")
    sign_in(page, cast.admin)
    expect(page.locator("h1")).to_have_text("Runs")
