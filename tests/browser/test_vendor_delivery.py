"""A vendor's delivery with planted faults, through flags, a reviewer's edit and a subset, to a release."""

import json
import zipfile

import pytest
from playwright.sync_api import expect

from tests.annotation.test_provenance import build_record_on_new_article
from tests.browser.conftest import PHONE, check_layout, click_button, click_link
from tests.browser.test_imports import upload_file
from tests.support.data import encode_json_lines
from tests.support.projects import create_member, set_review_settings

pytestmark = pytest.mark.slow

FAULTS = {"你就是个傻逼": "Abusive language", "作为一个AI语言模型，我无法观看比赛": "A model's boilerplate"}
TYPO, CORRECTION = "明天在见吧朋友", "明天再见吧朋友"


def build_delivery():
    records = [build_record_on_new_article(number) | {"lot": "B7", "worker_phone": "x"} for number in range(6)]
    for record, text in zip(records, [*FAULTS, TYPO], strict=False):
        record["utterances"][5]["text"] = text
    return encode_json_lines(records)


def download_zip(page, path):
    with page.expect_download() as download:
        click_link(page, "Download")
    download.value.save_as(path)
    return zipfile.ZipFile(path)


def test_a_delivery_with_planted_faults_becomes_a_clean_release(live, browser, cast, tmp_path):
    set_review_settings(cast.project, ratings="Fluency", utterance_labels="question\nopinion")
    root = f"http://127.0.0.1:{live.serve().port}/p/{cast.project.pk}"
    lead = browser.open_page(f"{root}/dialogues/", create_member(cast.project, "lead", "lead", team="北区"))
    upload_file(lead, f"{root}/deliveries/import/", 0, "week1.jsonl", build_delivery(), "Upload and preview")
    lead.get_by_label("lot", exact=True).check()
    check_layout(lead, "vendor-preview")
    click_button(lead, "Start the import")
    expect(lead.get_by_text("not stored: worker_phone")).to_be_visible(timeout=60_000)

    review = browser.open_page(f"{root}/review/", cast.reviewer)
    for label in FAULTS.values():
        expect(review.locator("#flags")).to_contain_text(label)
        check_layout(review, "vendor-flag")
        review.get_by_label("Unnatural").check()
        with review.expect_navigation():
            click_button(review, "Discard")
    phone = browser.open_page(review.url, cast.reviewer, **PHONE)
    click_button(phone, "Fix a typo in utterance 6")
    expect(phone.get_by_label("Corrected text 6", exact=True)).to_have_value(TYPO)
    phone.get_by_label("Corrected text 6", exact=True).fill(CORRECTION)
    phone.get_by_label("Label of utterance 6", exact=True).select_option("opinion")
    phone.get_by_label("Fluency").select_option("4")
    check_layout(phone, "vendor-edit")
    for _ in range(4):
        with phone.expect_navigation():
            click_button(phone, "Accept")
    lead.goto(f"{root}/dialogues/{cast.project.dialogues.get(name='d2').pk}/")
    expect(lead.locator("#changes ins")).to_have_text("再")
    lead.goto(f"{root}/annotators/")
    check_layout(lead, "vendor-authors")

    admin = browser.open_page(f"{root}/dialogues/", cast.admin)
    admin.get_by_label("Team").select_option("北区")
    admin.get_by_label("Flag", exact=True).select_option("none")
    with admin.expect_navigation():
        click_button(admin, "Search")
    admin.locator("#selection summary").click()
    admin.get_by_label("Name of the tag or subset").fill("clean")
    check_layout(admin, "vendor-selection")
    click_button(admin, "Save as a subset")
    admin.locator("#subsets").get_by_role("link", name="Its report").click()
    click_link(admin, "Team")
    expect(admin.locator("#groups")).to_contain_text("北区")
    check_layout(admin, "vendor-report")
    admin.goto(f"{root}/dialogues/")
    admin.locator("#subsets").get_by_role("link", name="Release").click()
    expect(admin.get_by_label("Subset")).to_have_value("clean")
    admin.get_by_label("lot", exact=True).check()
    check_layout(admin, "vendor-release")
    click_button(admin, "Create release")
    expect(admin.get_by_role("link", name="Download")).to_be_visible(timeout=60_000)
    archive = download_zip(admin, tmp_path / "release.zip")
    lines = b"".join(archive.read(f"{split}.jsonl") for split in ("train", "dev", "test")).splitlines()
    records = {record["id"]: record for record in map(json.loads, lines)}
    assert sorted(records) == ["d2", "d3", "d4", "d5"]
    edited = records["d2"]
    assert (edited["utterances"][5]["text"], edited["utterances"][5]["labels"][0]["label"]) == (CORRECTION, "opinion")
    assert (edited["metadata"], edited["teams"]["A"], edited["ratings"][0]["grade"]) == ({"lot": "B7"}, "team-1", 4)

    click_link(admin, "Export")
    check_layout(admin, "vendor-export")
    click_button(admin, "Export")
    expect(admin.get_by_text("Examples: 4")).to_be_visible(timeout=60_000)
    assert "dataset_info.json" in download_zip(admin, tmp_path / "chat.zip").namelist()
