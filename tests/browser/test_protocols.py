"""Each template from a new project to a release, and a model as partner."""

import json
import re
import zipfile

import pytest
from playwright.sync_api import expect

from corpus.dialogues.importing import CorpusOptions, import_corpus
from duologue.accounts.models import Project, User
from duologue.files.sources import iter_path_sources
from duologue.tracker import Tracker
from tests.browser.conftest import PHONE, check_layout, click_button, click_link, send_message
from tests.modeling.test_llama_cpp import endpoint  # noqa: F401
from tests.modeling.test_speakers import configure_model, model, release_project  # noqa: F401
from tests.support.data import MARATHON, MARATHON_UTTERANCES
from tests.support.model_server import build_failure
from tests.support.projects import add_articles, configure_project, create_member, set_review_settings

pytestmark = pytest.mark.slow

SIDEWAYS_PHONE = PHONE | {"viewport": {"width": 760, "height": 360}}
ENGLISH_ARTICLE = {
    "title": "A new telescope opens in Chile",
    "topic": "technology",
    "text": "A new telescope opened on a mountain in Chile on Monday. Its camera is the largest ever built, and weighs "
    "three tonnes. It will photograph the whole southern sky every few nights for ten years. Astronomers expect it to "
    "find millions of asteroids, and to help explain dark matter.",
}


def enter_room(*pages):
    for page in pages:
        click_button(page, "Start")
    for page in pages:
        click_button(page, "I am ready")
    for page in pages:
        expect(page.locator("#composer")).to_be_visible()
    return sorted(pages, key=lambda page: json.loads(page.locator("#setup").text_content())["speaker"])


def chat_in_roles(template, pages, turn_count):
    if template == "naturalconv":
        send_message(pages[0], "两个同事在茶水间")
        click_button(pages[1], "Agree")
        expect(pages[0].locator("#scenario")).to_be_visible()
    for index, text in enumerate(MARATHON_UTTERANCES[: 2 * turn_count]):
        page = pages[index % 2]
        if template == "wizard" and index == 1:
            send_message(page, text)
            expect(page.locator("#refusal")).to_contain_text("Tap the sentence")
            page.get_by_label("No sentence").check()
        elif template == "wizard" and index % 2:
            page.locator(".sentence").nth(index // 2).click()
            expect(page.locator("#citing")).to_contain_text("“")
            check_layout(page, "room-wizard-citing")
        send_message(page, text)
        expect(page.locator("#talk li")).to_have_count(index + 1)
    for letter, page in zip("AB", pages, strict=True):
        check_layout(page, f"room-{template}-{letter}")
        click_button(page, "Finish")


@pytest.mark.extended
def test_each_template_goes_from_a_new_project_to_a_release_that_imports_again_whole(live, browser, tmp_path):
    admin = User.objects.create(username="root", is_site_admin=True)
    server = live.serve("--no-workers")
    live.start("worker", "--queue", "default")
    admin_page = browser.open_page(f"{server.url}/projects/", admin)
    for template, turn_count in {"naturalconv": 10, "wizard": 4, "cmu-dog": 6, "duconv": 4}.items():
        admin_page.goto(f"{server.url}/projects/")
        admin_page.get_by_label("Name").fill(template)
        admin_page.get_by_label("Protocol").select_option(template)
        click_button(admin_page, "Create project")
        click_link(admin_page, "Settings")
        click_link(admin_page, "Protocol")
        check_layout(admin_page, f"protocol-{template}")
        project = Project.objects.get(name=template)
        set_review_settings(project, second_review_percent=0)
        add_articles(project, [MARATHON])
        users = [create_member(project, f"{template}-{index}", "annotator") for index in range(2)]
        lobby_url = f"{server.url}/p/{project.pk}/work/"
        pages = enter_room(browser.open_page(lobby_url, users[0]), browser.open_page(lobby_url, users[1], **PHONE))
        informed = "".join(
            letter for letter, page in zip("AB", pages, strict=True) if page.locator(".sentence").count()
        )
        assert informed == {"naturalconv": "AB", "duconv": "A"}.get(template, "B")
        assert [page.locator("#goal").count() for page in pages] == [template == "duconv", 0]
        chat_in_roles(template, pages, turn_count)
        click_link(pages[0], "Continue")
        if template in ("cmu-dog", "duconv"):
            pages[0].get_by_role("radio").nth(1).check()
            check_layout(pages[0], f"questionnaire-{template}")
            click_button(pages[0], "Send")
        expect(pages[0].get_by_role("button", name="Start")).to_be_visible()
        for page in pages:
            page.context.close()

        click_link(admin_page, "Review")
        check_layout(admin_page, f"review-{template}")
        click_button(admin_page, "Accept")
        click_link(admin_page, "Releases")
        click_button(admin_page, "Create release")
        with admin_page.expect_download() as download:
            admin_page.get_by_role("link", name=re.compile("Download")).first.click()
        download.value.save_as(path := tmp_path / f"{template}.zip")
        with zipfile.ZipFile(path) as archive:
            record = json.loads(archive.read(next(name for name in archive.namelist() if name.endswith("train.jsonl"))))
        assert record.get("protocol", {"template": "naturalconv"})["template"] == template
        assert [row["value"] for row in record.get("answers", ())] == {"cmu-dog": ["2"], "duconv": ["部分达成"]}.get(
            template, []
        )

        copy_project = Project.objects.create(name=f"{template}-copy")
        import_corpus(
            project=copy_project, sources=iter_path_sources([path]), options=CorpusOptions(), tracker=Tracker()
        )
        copy = release_project(copy_project, tmp_path / template)[1]
        for name in ("id", "scenario", "protocol", "goal", "answers"):
            assert copy.get(name) == record.get(name), name
        for utterances in (copy["utterances"], record["utterances"]):
            for utterance in utterances:
                utterance["citation_source"] = utterance["citation_source"] == "automatic"
        assert copy["utterances"] == record["utterances"]
        messages = json.loads((tmp_path / template / "chat/train.jsonl").read_bytes())["messages"]
        assert messages[2] == {"role": "assistant", "content": MARATHON_UTTERANCES[2 if template == "duconv" else 1]}


def test_a_person_picks_and_edits_replies_and_a_failure_loses_nothing(live, browser, cast, model):  # noqa: F811
    configure_model(cast.project, model.url, candidate_count=2)
    server = live.serve("--no-workers")
    live.start("worker", "--queue", "chat")
    page = browser.open_page(f"{server.url}/p/{cast.project.pk}/work/", cast.first, **PHONE)
    click_button(page, "Start")
    send_message(page, MARATHON_UTTERANCES[0])
    candidates = page.locator("#candidates textarea")
    candidates.nth(1).fill("我改过的回答")
    page.reload()
    expect(candidates.nth(1)).to_have_value("我改过的回答")
    check_layout(page, "room-candidates")
    page.set_viewport_size(SIDEWAYS_PHONE["viewport"])
    check_layout(page, "room-candidates-sideways")
    page.get_by_role("button", name="Use this reply").nth(1).click()
    expect(page.locator("#talk li").last).to_contain_text("By a model, edited by a person")

    working_respond, model.respond = model.respond, lambda request: build_failure(401)
    send_message(page, MARATHON_UTTERANCES[2])
    expect(page.locator("#ended")).to_contain_text("its server refused the key")
    check_layout(page, "room-stalled")
    model.respond = working_respond
    click_link(page, "Resume this room")
    page.get_by_role("button", name="Use this reply").first.click()
    click_button(page, "Finish")
    expect(page.locator("#ended")).to_contain_text("Finished")
    assert cast.project.dialogues.get().revision.writer_counts == {"human": 2, "model": 1, "model_edited": 1}


@pytest.mark.extended
def test_a_person_finishes_a_dialogue_with_a_model_in_llama_cpp(live, browser, cast, endpoint):  # noqa: F811
    speakers = {"B": {"filled_by": "model", "endpoint": endpoint, "model": "smol", "rules": ["turns"]}}
    rules = {"min_turns": 2, "min_grounded_turns": 0}
    configure_project(cast.project, language="en", template="wizard", speakers=speakers, rules=rules)
    add_articles(cast.project, [ENGLISH_ARTICLE])
    live.environment["DUOLOGUE_MODEL_KEY"] = "right"
    server = live.serve("--no-workers")
    live.start("worker", "--queue", "chat")
    page = browser.open_page(f"{server.url}/p/{cast.project.pk}/work/", cast.first)
    click_button(page, "Start")
    for index, text in enumerate(["Where is the new telescope?", "What do astronomers hope to find with it?"]):
        send_message(page, text)
        expect(page.locator("#talk li")).to_have_count(2 * index + 2, timeout=90_000)
    check_layout(page, "room-llama")
    click_button(page, "Finish")
    expect(page.locator("#ended")).to_contain_text("Finished")
    dialogue = cast.project.dialogues.get()
    assert (dialogue.state, dialogue.revision.writer_counts["model"]) == ("pending", 2)
