"""Opens every page in both languages, on a laptop and on a phone, and audits its accessibility in one of these."""

import pytest
from playwright.sync_api import expect

from corpus.models import Article
from duologue.accounts.credentials import issue_link
from tests.browser.conftest import PHONE, check_layout, click_button, find_accessibility_violations
from tests.support.site import iter_page_urls, populate_project

pytestmark = pytest.mark.slow

SMALL_PHONE = PHONE | {"viewport": {"width": 320, "height": 454}}
AUDITED_VARIANT = ("en-GB", "phone")


@pytest.mark.parametrize(
    ("locale", "screen", "options"),
    [
        ("en-GB", "phone", PHONE),
        ("zh-CN", "phone", SMALL_PHONE),
        *(pytest.param(locale, "laptop", {}, marks=pytest.mark.extended) for locale in ("zh-CN", "en-GB")),
    ],
)
def test_every_page_fits_its_screen_and_has_a_language_switch(live, browser, cast, locale, screen, options):
    project_data = populate_project(cast)
    server = live.serve("--no-workers")
    is_audited = (locale, screen) == AUDITED_VARIANT
    pages = {
        user: browser.open_page(server.url, user, locale=locale, load_axe=is_audited, **options)
        for user in (cast.admin, cast.first, cast.third)
    }
    user_by_route = {"annotation:work": cast.third, "annotation:rework": cast.first}
    visits = [(pages[user_by_route.get(name, cast.admin)], name, url) for name, url in iter_page_urls(project_data)]
    anonymous_page = browser.open_page(locale=locale, load_axe=is_audited, **options)
    link = issue_link(user=cast.reviewer, origin=server.url).removeprefix(server.url)
    visits += [(anonymous_page, "link", link), (anonymous_page, "gone", "/link/x"), (anonymous_page, "missing", "/x")]
    violations_by_page = {}
    for page, name, url in visits:
        page.goto(server.url + url, wait_until="networkidle" if name == "api:docs" else "load")
        if (name, options) != ("annotation:room", SMALL_PHONE):  # a room there has no space for the top bar
            expect(page.get_by_role("button", name="English" if locale == "zh-CN" else "中文")).to_be_visible()
        expect(page.locator("#lobby [data-state], #talk li, .opblock, h1, form.card").first).to_be_visible()
        check_layout(page, f"{locale[:2]}-{screen}-{name.replace(':', '-')}")
        # For time, one job's page, "jobs:job", stands for the results of all kinds of job.
        if is_audited and not name.startswith("result:") and (violations := find_accessibility_violations(page)):
            violations_by_page[name] = violations
    assert violations_by_page == {}


def test_language_switch_keeps_the_page_and_persists(live, browser, cast):
    server = live.serve("--no-workers")
    page = browser.open_page(f"{server.url}/p/{cast.project.pk}/people/", cast.admin)
    click_button(page, "中文")
    expect(page.locator("h1")).to_have_text("人员")
    page.goto(f"{server.url}/api/")
    expect(page.get_by_text("/api/v1/projects/{project_id}/runs/").first).to_be_visible()
    expect(page.locator(".top-end")).to_contain_text("English")


def test_admin_can_remap_columns_in_the_import_preview(live, browser, cast, tmp_path):
    csv_path = tmp_path / "odd.csv"
    csv_path.write_bytes(f"栏目,摘要,全文\n体育,一句话的摘要,{'比赛很精彩。' * 50}\n".encode("gbk"))
    page = browser.open_page(f"{live.serve().url}/p/{cast.project.pk}/articles/import/", cast.admin)
    page.get_by_label("Files").first.set_input_files(csv_path)
    click_button(page, "Upload and preview")
    expect(page.locator("#rows")).to_contain_text("No column is known to hold the text")
    page.get_by_label("Text", exact=True).select_option(label="全文")
    page.get_by_label("Title", exact=True).select_option(label="摘要")
    expect(page.locator("#rows tbody")).to_contain_text("一句话的摘要")
    check_layout(page, "columns-corrected")
    click_button(page, "Start the import")
    expect(page.get_by_text("Rows read")).to_be_visible()
    assert list(Article.objects.values_list("title", "topic", "status")) == [("一句话的摘要", "sports", "accepted")]


def test_filter_threshold_can_be_previewed_before_it_is_applied(live, browser, cast):
    populate_project(cast)
    page = browser.open_page(f"{live.serve().url}/p/{cast.project.pk}/articles/filter/", cast.admin)
    short_articles = Article.objects.filter(reason="too_short")
    page.get_by_label("Shortest article, in characters").fill("10")
    click_button(page, "Show the effect")
    expect(page.locator("tbody tr").first).to_contain_text("Too short")
    assert short_articles.count() == 1
    page.get_by_role("link", name="Change them").click()
    expect(page.get_by_label("Shortest article, in characters")).to_have_value("10")
    page.go_back()
    click_button(page, "Apply these settings")
    expect(page.get_by_role("link", name="See the articles")).to_be_visible()
    assert short_articles.count() == 0
