"""End-to-end tests through the UI, from an empty home to a scored run, against the real server and workers."""

import json
import re
import zipfile

import pytest
from playwright.sync_api import expect

from duologue.text.rarity import find_rare_words
from tests.browser.conftest import check_layout, click_button, click_link, send_message
from tests.support.data import ARTICLES, PUBLIC_DATA, UNGROUNDED_UTTERANCES
from tests.support.projects import PASSWORD

pytestmark = pytest.mark.slow


def get_news_file(tmp_path):
    if PUBLIC_DATA.is_dir():
        return PUBLIC_DATA / "news/cnews.val.txt"
    path = tmp_path / "news.txt"
    path.write_text(
        "".join(f"{article['topic']}\t{article['text'].replace(chr(10), '')}\n" for article in ARTICLES),
        encoding="utf-8",
    )
    return path


def sign_in_by_link(browser, link):
    page = browser.open_page(link)
    click_button(page, "Continue")
    page.get_by_label("New password", exact=True).fill(PASSWORD)
    page.get_by_label("New password confirmation").fill(PASSWORD)
    click_button(page, "Save")
    return page


def complete_dialogue(first_page, second_page, *, screenshot=False):
    for page in (first_page, second_page):
        click_button(page, "Start")
    for page in (first_page, second_page):
        click_button(page, "I am ready")
    first_page.locator(".suggestions button").first.click()
    click_button(first_page, "Propose")
    click_button(second_page, "Agree")
    expect(first_page.locator("#scenario")).to_be_visible()
    opener, responder = (
        (first_page, second_page) if first_page.locator("#send").is_enabled() else (second_page, first_page)
    )

    article_text = opener.locator(".article-text").inner_text()
    copied_text = re.search(r"[一-鿿，]{24}", article_text)[0]
    send_message(opener, copied_text)
    expect(opener.locator("#refusal")).to_contain_text("copied from the article")
    expect(opener.locator("#draft")).to_have_value(copied_text)

    rare_word = find_rare_words(article_text, language="zh", below_zipf=3.5)[0]
    for index, text in enumerate([f"你听说{rare_word}的事了吗？", *UNGROUNDED_UTTERANCES[1:]]):
        send_message((opener, responder)[index % 2], text)
        if index == 7:
            expect(opener.locator("#talk li")).to_have_count(8)
            opener.reload()
            expect(opener.locator("#talk li")).to_have_count(8)
    expect(opener.locator("#talk li")).to_have_count(20)
    click_button(opener, "Finish")
    expect(responder.locator("#finishing")).to_contain_text("would like to finish")
    if screenshot:
        check_layout(responder, "job-room")
    click_button(responder, "Finish")
    for page in (first_page, second_page):
        click_link(page, "Continue")


def test_workflow_from_article_import_to_scored_run(fresh, browser, tmp_path):
    server = fresh.serve()
    admin = browser.open_page(server.get_sign_in_links()[0])
    check_layout(admin, "job-first-admin")
    admin.get_by_label("Username").fill("boss")
    admin.get_by_label("Password", exact=True).fill(PASSWORD)
    admin.get_by_label("Password confirmation").fill(PASSWORD)
    click_button(admin, "Create and sign in")
    admin.get_by_label("Name").fill("News talk")
    click_button(admin, "Create project")

    click_link(admin, "Add people")
    admin.get_by_label("Username", exact=True).fill("judge")
    admin.get_by_label("Role", exact=True).select_option("reviewer")
    click_button(admin, "Add")
    reviewer = sign_in_by_link(browser, admin.locator("[data-username]").inner_text())
    expect(reviewer.get_by_text("Nothing to review")).to_be_visible()
    click_link(admin, "Back to people")
    admin.get_by_label("Paste rows").fill("用户名\t角色\n标注甲\t标注员\n标注乙\t标注员")
    click_button(admin, "Preview")
    click_button(admin, "Add everyone")
    expect(admin.locator("[data-username]")).to_have_count(2)
    check_layout(admin, "job-links")
    first_page, second_page = (
        sign_in_by_link(browser, link) for link in admin.locator("[data-username]").all_inner_texts()
    )

    click_link(admin, "Articles")
    click_link(admin, "Import")
    admin.get_by_label("Files").first.set_input_files(get_news_file(tmp_path))
    click_button(admin, "Upload and preview")
    click_button(admin, "Start the import")
    expect(admin.locator("progress")).to_be_visible()
    expect(admin.get_by_text("Rows read")).to_be_visible(timeout=60_000)
    check_layout(admin, "job-imported")
    click_link(admin, "Sensitive")
    expect(admin.locator("#list tbody tr").first).to_contain_text("Rejected · Sensitive")
    check_layout(admin, "job-articles")

    for page in (first_page, second_page):
        click_button(page, "I have read this")
    complete_dialogue(first_page, second_page, screenshot=True)
    click_link(reviewer, "Review")
    reviewer.get_by_label("Reason, which the authors will see").fill("场景没有演出来")
    check_layout(reviewer, "job-review")
    click_button(reviewer, "Discard")
    expect(reviewer.get_by_text("Nothing to review")).to_be_visible()
    click_link(first_page, "Dialogues")
    expect(first_page.get_by_text("场景没有演出来")).to_be_visible()
    click_link(first_page, "Chat")

    def create_accepted_dialogue():
        complete_dialogue(first_page, second_page)
        click_link(reviewer, "Review")
        click_button(reviewer, "Accept")
        expect(reviewer.get_by_text("Nothing to review")).to_be_visible()

    def create_release():
        click_link(admin, "Releases")
        click_button(admin, "Create release")
        expect(admin.locator("h1")).to_contain_text("Done")

    create_accepted_dialogue()
    create_release()
    click_link(admin, "Runs")
    expect(admin.locator(".notice")).to_contain_text("accepted dialogues on 2 more articles are needed")

    create_accepted_dialogue()
    create_accepted_dialogue()
    click_link(admin, "Overview")
    expect(admin.locator("#counts tfoot td")).to_have_text(["Total", "3", "3", "60"])
    check_layout(admin, "job-overview")
    create_release()
    with admin.expect_download() as download:
        click_link(admin, "Download")
    with zipfile.ZipFile(download.value.path()) as archive:
        splits = [json.loads(archive.read(f"{split}.jsonl")) for split in ("train", "dev", "test")]
    assert len({dialogue["article"]["id"] for dialogue in splits}) == 3
    assert [utterance["text"] for utterance in splits[0]["utterances"]][1:] == UNGROUNDED_UTTERANCES[1:]

    click_link(admin, "Score a model")
    admin.get_by_label("Compute BERTScore").uncheck()
    click_button(admin, "Start the ticked models")
    expect(admin.locator("#metrics b")).to_have_text([re.compile(r"^\d+\.\d\d$")] * 5, timeout=60_000)
    # All but the first utterance are the same in every dialogue, so BM25 retrieves the gold reply.
    expect(admin.locator("#metrics b").first).to_have_text("100.00")
    check_layout(admin, "job-run")
    assert "Traceback" not in server.output


def test_demo_pairs_two_annotators_in_one_browser_and_shows_flags_and_a_leaderboard(fresh, browser):
    server = fresh.serve("--demo")
    _first_admin_link, first_link, second_link, reviewer_link, admin_link = server.get_sign_in_links()
    assert "//localhost:" in first_link and "//127.0.0.1:" in second_link
    first_page = sign_in_by_link(browser, first_link)
    second_page = first_page.context.new_page()
    same_browser = type("SameBrowser", (), {"open_page": lambda self, link: second_page.goto(link) and second_page})()
    sign_in_by_link(same_browser, second_link)
    for button in ("I have read this", "Start", "I am ready"):
        for page in (first_page, second_page):
            click_button(page, button)
    expect(first_page.locator(".seat.present")).to_have_count(2)
    expect(first_page.locator(".menu summary")).to_have_text("demo-annotator-1")
    expect(second_page.locator(".menu summary")).to_have_text("demo-annotator-2")

    reviewer = sign_in_by_link(browser, reviewer_link)
    expect(reviewer.locator(".citation").filter(has_text="八个补给站").first).to_be_visible()
    expect(reviewer.locator(".flags")).to_contain_text(re.compile("Conflict with the article.*六个.*八个", re.DOTALL))
    expect(reviewer.locator(".flags")).to_contain_text("再聊两句")
    check_layout(reviewer, "demo-review")
    click_button(reviewer, "Accept")

    admin = sign_in_by_link(browser, admin_link)
    click_link(admin, "Runs")
    expect(admin.locator("tbody .tag.done")).to_be_visible(timeout=60_000)
    click_link(admin, "Leaderboard")
    for model_label in ("BM25", "Control: a fixed reply"):
        expect(admin.locator("table").first).to_contain_text(model_label)
    expect(admin.get_by_text("An interval needs at least two test articles.")).to_be_visible()
    expect(admin.get_by_text("95 percent confidence intervals")).to_have_count(0)
    check_layout(admin, "demo-leaderboard")
    assert "Traceback" not in server.output

    project_name = "示例 Sample (model-written)"
    release_summary = fresh.json("release", "create", "--out", "release", "--project", project_name)
    assert all(split["pairs"] for split in release_summary["splits"].values())
    assert "model-written" in (fresh.home / "release/manifest.json").read_text()
