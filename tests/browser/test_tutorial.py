"""Follows docs/tutorial.md: its commands in one shell, and its steps in a browser, by keyboard from the room on.

With DUOLOGUE_SCREENSHOTS=docs/images, it writes the tutorial's pictures.
"""

import io
import json
import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path
from textwrap import dedent

import pytest
from django.conf import settings
from PIL import Image
from playwright.sync_api import expect

from tests.browser.conftest import click_button, click_link, find_accessibility_violations
from tests.support.data import ROOT
from tests.support.projects import PASSWORD
from tests.support.servers import Installation, Server, find_free_port

ENGLISH, CHINESE = ((ROOT / "docs" / name).read_text(encoding="utf-8") for name in ("tutorial.md", "tutorial.zh.md"))
MAX_TAB_COUNT = 60
# `serve` gets a free port, and no workers, which no step needs. Like an interactive shell, this one survives Ctrl+C.
SHELL_PRELUDE = """
trap : INT
duologue() { if [ "$1" = serve ]; then command duologue "$@" --port "$PORT" --no-workers; else command duologue "$@"; fi; }
"""


def get_code_blocks(markdown, language):
    return [dedent(block) for block in re.findall(rf"```{language}\n(.*?\n) *```", markdown, re.DOTALL)]


def get_messages(markdown):
    return re.findall(r"\| [AB] \| `(.+?)`", markdown)


@contextmanager
def run_shell(script, home_directory, port):
    """Yields bash, running `script` in a new process group with `home_directory` as HOME."""
    log_path = home_directory / "shell.log"
    environment = Installation(home_directory, DATABASE_URL="", REDIS_URL="").environment
    path = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"
    with log_path.open("w") as log:
        process = subprocess.Popen(
            ["bash", "-ec", SHELL_PRELUDE + script],
            env=environment | {"HOME": str(home_directory), "PATH": path, "PORT": str(port)},
            cwd=home_directory,
            stdout=log,
            stderr=log,
            process_group=0,
        )
    process.log = log_path
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def focus_with_tab(locator):
    expect(locator).to_be_visible()
    expect(locator).to_be_enabled()
    locator.page.wait_for_load_state()
    handle = locator.element_handle()
    for _ in range(MAX_TAB_COUNT):
        if handle.evaluate("(element) => element === document.activeElement"):
            return
        locator.page.keyboard.press("Tab")
    pytest.fail(f"{locator} has no focus after {MAX_TAB_COUNT} presses of Tab")


def press_control(page, name, role="button"):
    assert f'"{name}"' in ENGLISH
    focus_with_tab(page.get_by_role(role, name=name, exact=True))
    page.keyboard.press("Enter")


def type_message(page, text):
    focus_with_tab(page.locator("#draft"))
    page.keyboard.press("ControlOrMeta+A")
    page.keyboard.insert_text(text)
    expect(page.locator("#send")).to_be_enabled()
    page.keyboard.press("Enter")


def save_screenshots(page, name, ready_selector):
    if not (output_directory := os.environ.get("DUOLOGUE_SCREENSHOTS")):
        return
    page.set_viewport_size({"width": 1080, "height": 640})
    for language in ("zh-hans", "en"):
        page.context.add_cookies([{"name": settings.LANGUAGE_COOKIE_NAME, "value": language, "url": page.url}])
        page.reload()
        expect(page.locator(ready_selector).last).to_be_visible()
        image = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
        image.quantize(256).save(Path(output_directory, f"tutorial-{name}.{language}.png"))


def add_annotators(browser, admin):
    click_link(admin, "Add people")
    admin.get_by_label("Paste rows").fill(*get_code_blocks(ENGLISH, "csv"))
    click_button(admin, "Preview")
    click_button(admin, "Add everyone")
    expect(admin.locator("[data-username]")).to_have_count(2)
    first_link, second_link = admin.locator("[data-username]").all_inner_texts()
    first_page = browser.open_page(first_link, load_axe=True)
    second_page = first_page.context.new_page()  # private windows share their cookies
    second_page.goto(second_link.replace("localhost", "127.0.0.1"))
    for page in (first_page, second_page):
        click_button(page, "Continue")
        page.get_by_label("New password", exact=True).fill(PASSWORD)
        page.get_by_label("New password confirmation").fill(PASSWORD)
        click_button(page, "Save")
    return first_page, second_page


def hold_dialogue(pages, copied_text):
    for name in ("I have read this", "Start", "I am ready"):
        for page in pages:
            press_control(page, name)
    focus_with_tab(pages[0].locator(".suggestions button").first)
    pages[0].keyboard.press("Enter")
    press_control(pages[0], "Propose")
    press_control(pages[1], "Agree")
    for page in pages:
        expect(page.locator("#scenario")).to_be_visible()
    speakers = pages if pages[0].locator("#send").is_enabled() else pages[::-1]
    type_message(speakers[0], copied_text)
    expect(speakers[0].locator("#refusal")).to_contain_text("copied from the article")
    assert find_accessibility_violations(speakers[0]) == []
    for index, text in enumerate(get_messages(ENGLISH)):
        type_message(speakers[index % 2], text)
        expect(speakers[1 - index % 2].locator("#talk li")).to_have_count(index + 1)
    save_screenshots(speakers[0], "room", "#talk li")
    for page in pages:
        press_control(page, "Finish")
    expect(pages[0].locator("#ended")).to_be_visible()


def test_both_languages_have_the_same_commands_and_messages_and_small_pictures():
    for language in ("sh", "text", "csv"):
        assert get_code_blocks(ENGLISH, language) == get_code_blocks(CHINESE, language) != []
    assert get_messages(ENGLISH) == get_messages(CHINESE) != []
    picture_paths = {ROOT / "docs" / path for path in re.findall(r"!\[.*\]\((.+)\)", ENGLISH + CHINESE)}
    assert picture_paths == set(ROOT.glob("docs/images/tutorial-*"))
    assert max(path.stat().st_size for path in picture_paths) <= 80_000


@pytest.mark.slow
def test_the_tutorial_leads_to_a_release_and_a_scored_run(browser, tmp_path):
    _installation, *commands = get_code_blocks(ENGLISH, "sh")
    expected_output, copied_text = get_code_blocks(ENGLISH, "text")
    port = find_free_port()
    with run_shell("".join(commands), tmp_path, port) as shell:
        server = Server(None, shell, port, ())
        assert expected_output in server.output
        admin = browser.open_page(*server.get_sign_in_links())
        admin.get_by_label("Username").fill("admin")
        admin.get_by_label("Password", exact=True).fill(PASSWORD)
        admin.get_by_label("Password confirmation").fill(PASSWORD)
        click_button(admin, "Create and sign in")
        click_link(admin, "default")
        save_screenshots(admin, "overview", "h1")
        hold_dialogue(add_annotators(browser, admin), copied_text.strip())

        press_control(admin, "Review", role="link")
        expect(admin.locator(".citation").filter(has_text="五层斗拱")).to_be_visible()
        save_screenshots(admin, "review", ".citation")
        press_control(admin, "Accept")
        expect(admin.get_by_text("Nothing to review")).to_be_visible()

        os.killpg(shell.pid, signal.SIGINT)
        assert shell.wait(120) == 0, server.output
    assert "Traceback" not in server.output

    directory = tmp_path / "duologue-tutorial"
    splits = [(directory / f"release/{split}.jsonl").read_bytes().splitlines() for split in ("train", "dev", "test")]
    dialogues = [json.loads(line) for lines in splits for line in lines]
    assert all(splits) and len(dialogues) == 6
    (collected_dialogue,) = (dialogue for dialogue in dialogues if dialogue["origin"] == "room")
    assert [utterance["text"] for utterance in collected_dialogue["utterances"]] == get_messages(ENGLISH)
    assert json.loads((directory / "run/run.json").read_bytes())["metrics"]["f1"] > 0
