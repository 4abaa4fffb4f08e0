import pytest
from playwright.sync_api import expect

from tests.browser.conftest import check_layout, click_button
from tests.corpus.test_article_files import build_csv
from tests.corpus.test_releases import build_paired_records
from tests.corpus.test_topics import apply_settings
from tests.support.data import ARTICLES, encode_json_lines
from tests.support.documents import build_manual

pytestmark = pytest.mark.slow


def upload_file(page, url, index, name, content, button):
    page.goto(url)
    page.locator("input[type=file]").nth(index).set_input_files(
        {"name": name, "mimeType": "text/plain", "buffer": content}
    )
    click_button(page, button)


def test_files_are_previewed_tried_imported_and_undone(live, cast, browser):
    url = f"http://127.0.0.1:{live.serve().port}/p/{cast.project.pk}/articles/import/"
    page = browser.open_page(url, cast.admin)
    page.on("dialog", lambda dialog: dialog.accept())
    content = (
        build_csv([["label", "text"], *(["体育", article["text"]] for article in ARTICLES)], "gbk") + b"x,\xff\r\n"
    )
    upload_file(page, url, 0, "news.csv", content, "Upload and preview")
    expect(page.locator("#rows")).to_contain_text("with “Encoding”")
    page.get_by_label("Encoding").select_option("gb18030")
    expect(page.locator("#rows")).to_contain_text(ARTICLES[0]["text"][:10])
    check_layout(page, "import-preview")
    click_button(page, "Try it without storing")
    expect(page.locator("main")).to_contain_text("Nothing was stored", timeout=60_000)
    check_layout(page, "import-trial")
    page.get_by_role("link", name="Back to the preview").click()
    click_button(page, "Start the import")
    expect(page.get_by_role("link", name="See the articles")).to_be_visible(timeout=60_000)
    assert cast.project.articles.count() == len(ARTICLES)

    upload_file(page, url, 1, "corpus.jsonl", encode_json_lines(build_paired_records(range(4))), "Preview the corpus")
    expect(page.locator("#rows")).to_contain_text("d3")
    check_layout(page, "import-corpus-preview")
    page.goto(url)
    check_layout(page, "import-list")
    click_button(page, "Undo")
    expect(page.locator("main")).to_contain_text("Removed", timeout=60_000)
    check_layout(page, "import-undone")
    assert not cast.project.articles.exists()
    import_printed_manual(url.removesuffix("import/"), cast, browser)  # here, since starting a server is slow


def import_printed_manual(url, cast, browser):
    manual = build_manual()
    page = browser.open_page()
    html = "".join(f"<h{level}>{text}</h{level}>" if level else f"<p>{text}</p>" for level, text in manual)
    page.set_content(f"<body style='columns: 2'>{html}")
    content = page.pdf(margin=dict.fromkeys(["top", "bottom", "left", "right"], "2cm"))

    apply_settings(cast.project, topics=[{"name": "service", "en": "After-sales service", "zh": "售后服务"}])
    page = browser.open_page(f"{url}filter/", cast.admin)
    expect(page.get_by_label("Own topics")).to_have_value("service | After-sales service | 售后服务")
    check_layout(page, "filter-own-topics")
    upload_file(page, f"{url}import/", 0, "manual.pdf", content, "Upload and preview")
    page.get_by_label("Topic of all articles").select_option("service")
    expect(page.locator("#rows")).to_contain_text("service")
    check_layout(page, "import-document-preview")
    click_button(page, "Start the import")
    expect(page.locator("main")).to_contain_text("Passages", timeout=60_000)
    check_layout(page, "import-document")
    passages = cast.project.articles.filter(status="accepted", topic="service").order_by("id")
    assert "".join(passage.text for passage in passages).replace("\n", "") == "".join(
        text for _level, text in manual[1:]
    )
    page.goto(f"{url}{passages[0].pk}/")
    check_layout(page, "article-passage")
    page.get_by_role("link", name="All passages of this document").click()
    expect(page.locator("#list")).to_contain_text("售后手册0 › 保修")
    check_layout(page, "articles-of-document")
