"""Filters, tags and subsets, and the reports and scores of groups."""

import json
from itertools import pairwise
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from annotation.models import PaySettings
from corpus.reports import report_cache
from corpus.reports.vocabulary import VocabularyCounter, hash_vocabularies
from corpus.subsets import filter_dialogues, save_subset
from duologue.errors import BadInput
from duologue.files.storage import extract_stored_directory
from duologue.text.words import get_tokenizer
from duologue.ui.axes import compute_axis_ticks
from modeling.engine.settings import Settings
from modeling.runs.starting import start_runs
from tests.annotation.test_provenance import build_record_on_new_article, read_records
from tests.corpus.test_releases import build_paired_records, create_test_release
from tests.support.data import MATCH_REPORT, WRONG_SCORE, build_delivery_record
from tests.support.projects import add_dialogues, create_client, deliver_records, submit_review
from tests.support.site import run_job_inline


@pytest.fixture
def project(cast):
    """Team 北区 has d0 to d3, of which d0 is flagged, and 南区 has d4 and d5. d10 is imported."""
    PaySettings.objects.create(project=cast.project, rate="2.35")
    records = list(map(build_record_on_new_article, range(6)))
    records[0]["utterances"][3]["text"] = "我的电话是13800138000"
    deliver_records(cast.project, records[:4], "北区")
    deliver_records(cast.project, records[4:], "南区")
    for dialogue in cast.project.dialogues.all():
        submit_review(cast.reviewer, dialogue)
    add_dialogues(cast.project, build_paired_records([10]), mix=True)
    return cast.project


def find_names(project, **parameters):
    return " ".join(filter_dialogues(project, parameters).order_by("id").values_list("name", flat=True))


def apply_action(cast, query, action, **data):
    return create_client(cast.admin).post(
        f"/p/{cast.project.pk}/dialogues/selection/?{query}", {"action": action, **data}, follow=True
    )


def test_filters_combine_and_a_wrong_one_selects_nothing(project):
    assert find_names(project, team="北区", flag="none") == "d1 d2 d3"
    assert (find_names(project, flag="personal_data"), find_names(project, origin="corpus")) == ("d0", "d10")
    assert (find_names(project, search="我的电话"), find_names(project, team="无")) == ("d0", "")
    for parameters in ({"flag": "typo"}, {"flags": "any"}):
        with pytest.raises(BadInput):
            find_names(project, **parameters)


def test_bulk_actions_apply_to_the_ticked_rows_or_else_to_all_matches(project, cast):
    for _ in range(2):
        apply_action(cast, "team=北区", "tag", name="一期")
    apply_action(cast, "team=北区", "untag", name="一期", dialogues=[project.dialogues.get(name="d1").pk])
    assert find_names(project, tag="一期") == "d0 d2 d3"
    apply_action(cast, "flag=typo", "reopen")
    assert not project.jobs.filter(kind="reopen_dialogues").exists()
    apply_action(cast, "flag=any", "reopen")
    run_job_inline(project.jobs.get(kind="reopen_dialogues"))
    apply_action(cast, "tag=一期", "export")
    run_job_inline(project.jobs.get(kind="export_dialogues"))
    with extract_stored_directory(project.uploads.get().files[0]["key"]) as directory:
        records = list(map(json.loads, (directory / "dialogues.jsonl").read_bytes().splitlines()))
    assert [(row["id"], row["state"], row.get("review_basis")) for row in records] == [
        ("d0", "pending", None),
        ("d2", "accepted", "reviewed"),
        ("d3", "accepted", "reviewed"),
    ]
    assert records[0]["utterances"][3]["text"] == "我的电话是***"


def test_a_subset_feeds_review_reports_and_releases(project, cast, cli):
    apply_action(cast, "team=南区", "save", name="south")
    subset = project.subsets.get()
    assert cli.json("corpus", "report", "--project", "main", "--subset", "south")["total"]["dialogues"] == 2
    assert sorted(read_records(create_test_release(project, subset="south"))) == ["d4", "d5"]
    with pytest.raises(BadInput, match="no subset"):
        create_test_release(project, subset="north")
    apply_action(cast, "origin=delivery", "reopen")
    run_job_inline(project.jobs.get(kind="reopen_dialogues"))
    client = create_client(cast.reviewer)
    page = client.get(f"/p/{project.pk}/review/?subset={subset.pk}", follow=True)
    for name in ("d4", "d5"):
        assert page.context["dialogue"].name == name
        page = client.post(page.request["PATH_INFO"], {"decision": "accept", "review_round": 2}, follow=True)
    assert "Nothing in that subset" in page.text


def test_each_group_has_the_figures_of_its_own_report(project, cli):
    grouped = cli.json("corpus", "report", "--project", "main", "--group-by", "team")
    assert {name: group["dialogues"] for name, group in grouped["groups"].items()} == {"": 1, "北区": 4, "南区": 2}
    save_subset(project=project, name="north", parameters={"team": "北区"})
    alone = cli.json("corpus", "report", "--project", "main", "--subset", "north")
    expected = alone["total"] | {
        "bleu2": alone["similarity"]["bleu2"],
        "grounded_rate": alone["grounding"]["grounded_rate"],
    }
    assert expected.items() <= grouped["groups"]["北区"].items()
    assert alone["cost"] == [{"currency": "CNY", "total": 9.4, "dialogues": 4, "per_dialogue": 2.35}]
    texts = [
        list(get_tokenizer("zh")(row["text"]))
        for dialogue in project.dialogues.all()
        for row in dialogue.revision.utterances
    ]
    words = [word for text in texts for word in text]
    bigrams = [tuple(text[index : index + 2]) for text in texts for index in range(len(text) - 1)]
    assert grouped["vocabulary"] == pytest.approx(
        {
            "size": len(set(words)),
            "distinct1": 100 * len(set(words)) / len(words),
            "distinct2": 100 * len(set(bigrams)) / len(bigrams),
        }
    )


def test_a_large_project_gets_groups_and_subsets_from_a_job(project, cast, monkeypatch):
    monkeypatch.setattr(report_cache, "MAX_SUMMED_PER_REQUEST", 1)
    subset = save_subset(project=project, name="south", parameters={"team": "南区"})
    client = create_client(cast.admin)
    for query, expected in (("", {"corpus": 1, "delivery": 6}), (f"subset={subset.pk}", {"delivery": 2})):
        url = f"/p/{project.pk}/report/?group_by=origin&format=json&{query}"
        assert client.get(url).status_code == 202
        run_job_inline(project.jobs.get(kind="count_dialogues", state="queued"))
        assert {name: group["dialogues"] for name, group in client.get(url).json()["groups"].items()} == expected


@given(st.lists(st.lists(st.lists(st.sampled_from("abcd"), max_size=5), max_size=4), min_size=1, max_size=4))
def test_vocabularies_count_distinct_words_and_the_bigrams_within_utterances(groups):
    vocabularies, bigram_counts = hash_vocabularies(groups)
    utterances = [utterance for group in groups for utterance in group]
    bigrams = [tuple(words[index : index + 2]) for words in utterances for index in range(len(words) - 1)]
    assert VocabularyCounter(lambda keys: vocabularies).count_distinct([0]) == (
        len(set().union(*utterances)),
        len(set(bigrams)),
    )
    assert sum(bigram_counts) == len(bigrams)


@given(st.lists(st.tuples(st.integers(0, 39), st.booleans()), max_size=12))
def test_a_vocabulary_count_follows_added_removed_and_deleted_articles(changes):
    groups = [[[f"w{key}", f"w{key // 3}", "shared"]] for key in range(40)]
    stored, keys = dict(enumerate(hash_vocabularies(groups)[0])), set(range(35))
    counter = VocabularyCounter(lambda requested: [stored[key] for key in requested if key in stored])
    for key, is_deleted in changes:
        keys = (keys ^ {key}) & stored.keys()
        if is_deleted and key not in keys:
            stored.pop(key, None)
        words = [groups[index][0] for index in keys]
        assert counter.count_distinct(keys) == (
            len(set().union(*words)),
            len({pair for row in words for pair in pairwise(row)}),
        )


@given(st.floats(0, 1e9))
def test_an_axis_covers_its_values_with_few_ticks(value):
    ticks = compute_axis_ticks(value)
    assert ticks[0] == 0 and ticks[-1] >= value and 2 <= len(ticks) <= 6


def test_each_chart_downloads_as_svg_and_csv_with_its_axis_labels(project, cast):
    record = build_delivery_record(50, article=MATCH_REPORT)
    record["utterances"][0]["text"] = WRONG_SCORE
    (result,) = deliver_records(project, [record], "北区")
    submit_review(cast.reviewer, project.dialogues.get(pk=result["dialogue"]))
    project.teams.filter(name="北区").update(name="=<b>&\x0b")
    client, url = create_client(cast.admin), f"/p/{project.pk}/report/"
    charts = client.get(url).context["charts"]
    for chart in charts:
        image = ElementTree.fromstring(client.get(url, {"chart": chart["name"], "format": "svg"}).content)
        assert {chart["x_label"], chart["y_label"]} <= set(image.itertext())
        assert len(image.findall("{*}rect")) == len(chart["rows"]) + 1
    table = client.get(url, {"chart": "conflicts_by_team", "format": "csv"}).text
    assert table.startswith("\ufeffTeam,Percent of utterances\r\n'=<b>")
    assert len(charts) == 8 and client.get(url, {"chart": "none"}).status_code == 404


@pytest.mark.slow
def test_a_runs_groups_add_up_to_its_scores(project, cast, cli, tmp_path):
    release = create_test_release(project, output_directory=tmp_path / "release", held_out_percent=33)
    options = ["--model", "echo", "--no-bertscore", "--group-by"]
    record = cli.json("benchmark", "run", "release", *options, "topic", "--out", "topics")
    assert record["groups"]["sports"] == pytest.approx({"pairs": record["pairs"]["test"], **record["metrics"]})
    by_pseudonym = cli.json("benchmark", "run", "release", *options, "team", "--out", "teams")["groups"]
    assert sum(group["pairs"] for group in by_pseudonym.values()) == record["pairs"]["test"]

    (run,) = start_runs(release=release, user=cast.admin, settings_list=[Settings("echo")], bertscore=False)
    run_job_inline(run.job)
    client = create_client(cast.admin)
    url = client.post(f"/p/{project.pk}/runs/{run.pk}/groups/", {"group_by": "team"}).url
    names = {"team-1": "北区", "team-2": "南区"}
    groups = run_job_inline(project.jobs.get(kind="score_groups")).result["groups"]
    assert groups == {names[name]: group for name, group in by_pseudonym.items()}
    assert all(name in client.get(url).text for name in groups)
