"""Markup, formulas and control characters are escaped, and no request or file causes a server error."""

import csv
import io
import os
import random
import re
import subprocess
import sys
import zipfile
from contextlib import suppress
from pathlib import Path

import pytest
from django.apps import apps
from django.db import transaction
from django.db.models import F, Value
from django.db.models.functions import Concat
from openpyxl import Workbook

from annotation.rule_checks import check_file
from annotation.thresholds import RuleSettings
from duologue.accounts.credentials import issue_token
from duologue.accounts.roster import add_roster_members
from duologue.accounts.roster_files import read_roster
from duologue.errors import BadInput
from duologue.files.sources import build_memory_source
from modeling.engine.data import Pair
from modeling.reply_files import read_ordered_replies
from modeling.studies.rating import close_study, record_rating
from tests.support.data import ARTICLES, MARATHON, build_delivery_record, build_dialogue_record, encode_json_lines
from tests.support.projects import create_client, deliver_records, get_user_access, import_corpus_files, import_files
from tests.support.runs import create_finished_run
from tests.support.site import build_route_url, iter_page_urls, iter_routes, populate_project

HOSTILE_TEXT = "=1+1<x-x a='\"{{7}}\\input&\u202e😀"
FUZZ_ROUNDS = int(os.environ.get("DUOLOGUE_FUZZ_ROUNDS", 60))

USER_INPUT_FIELDS = {
    "accounts.User": "username name",
    "accounts.Project": "name",
    "accounts.Team": "name",
    "accounts.ApiToken": "name",
    "accounts.AuditEntry": "subject",
    "corpus.Article": "title text url label",
    "corpus.Dialogue": "name topic",
    "corpus.Revision": "scenario",
    "corpus.Verdict": "comment",
    "corpus.ImportedCorpus": "source licence",
    "modeling.Run": "log",
    "jobs.Job": "error",
}


def test_user_input_is_escaped_on_every_page_and_in_every_export(cast):
    seeded = populate_project(cast)
    client = create_client(cast.admin)
    utterances = [{"speaker": "AB"[index % 2], "text": HOSTILE_TEXT} for index in range(20)]
    deliver_records(
        cast.project, [build_delivery_record(20, id=HOSTILE_TEXT[:12], scenario=HOSTILE_TEXT, utterances=utterances)]
    )
    create_finished_run(seeded.release, cast.admin, lambda pair: HOSTILE_TEXT, "uploaded", system=HOSTILE_TEXT)
    for model, fields in USER_INPUT_FIELDS.items():
        apps.get_model(model).objects.update(
            **{name: Concat(Value(HOSTILE_TEXT[:12]), F(name)) for name in fields.split()}
        )
    seeded.study.items.update(utterances=utterances[:2])
    record_rating(study=seeded.study, rater=cast.admin, item=seeded.study.items.first(), grade=2)
    base_url = f"/p/{cast.project.pk}"
    delivered = cast.project.dialogues.latest("id")
    urls = [url for _name, url in iter_page_urls(seeded)] + [
        f"{base_url}/dialogues/{delivered.pk}/",
        f"{base_url}/dialogues/?search={HOSTILE_TEXT}",
    ]
    pages = [user_client.get(url).text for url in urls for user_client in (client, create_client(cast.first))]
    assert sum("&lt;x-x" in page for page in pages) > len(urls)
    assert not any(
        "<x-x" in page or re.search(r"<script(?![^>]*(src=|application/json))|\son\w+=\"", page) for page in pages
    )

    close_study(seeded.study)
    table_urls = [
        f"{base_url}/{page}/?format="
        for page in ("report", "report/compare", "leaderboard", f"studies/{seeded.study.pk}")
    ]
    csv_paths = ["statement/?start=2000-01-01&csv=", "deliveries/returned.csv", f"studies/{seeded.study.pk}/ratings/"]
    csv_urls = [f"{url}csv" for url in table_urls] + [f"{base_url}/{path}" for path in csv_paths]
    files = [client.get(url).text for url in csv_urls]
    cells = [cell for file in files for row in csv.reader(io.StringIO(file.removeprefix("\ufeff"))) for cell in row]
    assert any(cell.startswith("'=1+1") for cell in cells) and not any(cell.startswith("=1") for cell in cells)
    latex = "".join(client.get(f"{url}latex").text for url in table_urls)
    assert r"\{\{7\}\}\textbackslash{}input\&" in latex and "\\input" not in latex and "\u202e" not in latex


def test_pages_forbid_inline_and_cross_origin_scripts(client, db):
    policy = client.get("/sign-in/").headers["Content-Security-Policy"]
    assert "default-src 'self';" in policy and "script-src" not in policy and "frame-ancestors 'none'" in policy


@pytest.mark.slow
def test_malformed_query_values_and_form_fields_cause_no_server_error(cast):
    seeded = populate_project(cast)
    client = create_client(cast.admin)
    client.defaults["HTTP_AUTHORIZATION"] = f"Bearer {issue_token(user=cast.admin, name='t')}"
    field_names = "page search q release run after article with topic state status action phase tried start end by low kind format limit cursor annotator team"
    for name, parameters in iter_routes():
        url = build_route_url(name, parameters, seeded)
        if name == "accounts:sign_out":
            continue
        for value in ("9" * 30, "²", "a\0b", "-1"):
            fields = dict.fromkeys(
                field_names.split() + re.findall(r'name="(\w+)"', "".join(_get_main_html(client, url))), value
            )
            for send in (client.get, client.post):
                with transaction.atomic():
                    assert send(url, fields).status_code < 500, (name, value)
                    transaction.set_rollback(True)


def _get_main_html(client, url, cache={}):  # noqa: B006
    if url not in cache:
        response = client.get(url)
        cache[url] = [] if response.streaming else re.findall("<main>.*</main>", response.text, re.S)
    return cache[url]


@pytest.mark.slow
def test_schemathesis_finds_no_server_error(live, cast):
    seeded = populate_project(cast)
    url = f"http://127.0.0.1:{live.serve('--no-workers').port}"
    ids = {"project_id": cast.project.pk, "user_id": cast.third.pk}
    (live.home / "schemathesis.toml").write_text(
        "[parameters]\n" + "".join(f'"path.{key}" = {value}\n' for key, value in ids.items())
    )
    options = [
        "--checks",
        "not_a_server_error",
        "--seed",
        "0",
        "--max-examples",
        str(max(FUZZ_ROUNDS // 10, 1)),
        "--generation-database",
        "none",
    ]
    options += [
        "--phases",
        "fuzzing" if FUZZ_ROUNDS < 100 else "coverage,fuzzing",
        "-H",
        f"Authorization: Bearer {seeded.token}",
    ]
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{url}/api/openapi.json", *options]
    result = subprocess.run(
        command, cwd=live.home, capture_output=True, text=True, env=os.environ | {"NO_PROXY": "127.0.0.1"}
    )
    assert result.returncode == 0 and re.search(r"Tested: \d{3}", result.stdout), result.stdout[-5000:] + result.stderr


def _build_zip(name, content):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(name), content)
    return file.getvalue()


def _build_xlsx(*rows):
    workbook = Workbook()
    for row in rows:
        workbook.active.append(row)
    file = io.BytesIO()
    workbook.save(file)
    return file.getvalue()


_ARTICLE_TEXT = MARATHON["text"].replace("\n", "")
_MUTATION_FRAGMENTS = [
    b'"',
    b",",
    b"\t",
    b"\n",
    b"\0",
    b"\xff",
    b"[]",
    b"{}",
    b"null",
    b"1e999",
    b"-1",
    b"9" * 30,
    b'"\\ud800"',
    b'"\\u0000"',
    b'""',
    b"true",
]
_JSON_VALUE_PATTERN = re.compile(rb'"[^"]*"|\d+|\[[^][]*\]|\{[^{}]*\}')

SAMPLES = {
    "articles": {
        "a.csv": f'title,label,date,text\n题,体育,2024-01-02,"{_ARTICLE_TEXT}"\n'.encode(),
        "a.jsonl": encode_json_lines(ARTICLES[:1]),
        "a.txt": f"体育\t{_ARTICLE_TEXT}\n".encode("gbk"),
        "a.html": f"<html><title>题</title><article><p>{_ARTICLE_TEXT}</p></article></html>".encode(),
        "a.md": ("---\ntopic: 体育\n---\n" + 9 * f"# 题\n\n{_ARTICLE_TEXT}\n\n").encode(),
        "a.xlsx": _build_xlsx(["label", "text"], ["体育", _ARTICLE_TEXT]),
        "a.zip": _build_zip("体育/1.txt", _ARTICLE_TEXT),
    },
    "corpus": {
        "own.jsonl": encode_json_lines(
            [build_dialogue_record(1, {"id": "a", "text": "文章", "topic": "体育"}, ["你好", "好"])]
        ),
        "kdconv.json": encode_json_lines(
            [
                [
                    {
                        "name": "a",
                        "messages": [{"message": "好", "attrs": [{"name": "a", "attrname": "b", "attrvalue": "c"}]}],
                    }
                ]
            ]
        ),
        "duconv.txt": encode_json_lines(
            [{"goal": [], "knowledge": [["a", "b", "c"]], "conversation": ["你 好", "好"]}]
        ),
        "wizard.json": encode_json_lines(
            [[{"chosen_topic": "a", "chosen_topic_passage": ["b"], "dialog": [{"speaker": "0_Wizard", "text": "c"}]}]]
        ),
        "dialog_release.json": encode_json_lines([[{"dialog_id": "0_1", "document_id": 0, "content": ["你好", "好"]}]]),
    },
    "delivery": {
        "d.jsonl": encode_json_lines([build_delivery_record(1)]),
        "d.csv": f"id,article,scenario,speaker,text\nd1,{_ARTICLE_TEXT},食堂,A,你好\nd1,,,B,好\n".encode(),
    },
    "rules": {"r.jsonl": encode_json_lines([build_delivery_record(1)])},
    "people": {
        "p.csv": "username,name,role,team\nli,李四,reviewer,北区\n".encode(),
        "p.xlsx": _build_xlsx(["用户名"], ["li"]),
    },
    "replies": {"r.csv": "id,reply\nd#1,好\n".encode(), "r.jsonl": encode_json_lines([{"id": "d#1", "reply": "好"}])},
}


def mutate_bytes(content, rng):
    for _change in range(rng.randint(1, 3)):
        start = rng.randrange(len(content) + 1)
        end = start + rng.choice([0, 1, 5, 9999])
        if rng.random() < 0.6 and (value_spans := [match.span() for match in _JSON_VALUE_PATTERN.finditer(content)]):
            start, end = rng.choice(value_spans)  # often leaves valid JSON with a value of the wrong type
        content = content[:start] + rng.choice([b"", content[start:end] * 2, *_MUTATION_FRAGMENTS]) + content[end:]
    return content


@pytest.mark.parametrize("reader", SAMPLES)
def test_mutated_file_is_read_or_raises_bad_input(cast, reader):
    read_file = {
        "articles": lambda name, content: import_files(cast.project, {name: content}),
        "corpus": lambda name, content: import_corpus_files(cast.project, {name: content}),
        "delivery": lambda name, content: deliver_records(cast.project, content, name=name),
        "rules": lambda *file: list(check_file(build_memory_source(*file), RuleSettings(language="zh"))),
        "people": lambda *file: add_roster_members(
            access=get_user_access(cast.project, cast.admin), entries=read_roster(build_memory_source(*file)).entries
        ),
        "replies": lambda *file: read_ordered_replies(build_memory_source(*file), [Pair("d", 1, "a", [], "")]),
    }[reader]
    samples = list(SAMPLES[reader].items())
    failures = {}
    for round_index in range(-len(samples), FUZZ_ROUNDS):
        name, content = samples[round_index % len(samples)]
        is_mutated = round_index >= 0  # negative rounds read each original sample, which must be accepted
        if is_mutated:
            content = mutate_bytes(content, random.Random(round_index))
        allowed_errors = [BadInput] if is_mutated else []
        try:
            with transaction.atomic(), suppress(*allowed_errors):
                read_file(name, content)
                transaction.set_rollback(True)
        except BaseException as error:  # a panic in a Rust library does not subclass Exception
            failures.setdefault(f"{name}: {error!r:.150}", (round_index, content[:300]))
    assert not failures
