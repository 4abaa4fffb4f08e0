import csv
import io
import math
import random
import re

import numpy as np
import pytest
import scipy
from hypothesis import given
from hypothesis import strategies as st

from duologue.accounts.credentials import issue_token
from duologue.errors import BadInput
from modeling.engine.settings import Connection
from modeling.leaderboard.boards import build_leaderboards
from modeling.models.studies import FIRST, SECOND, TIE
from modeling.studies import rating
from modeling.studies.creating import create_dialogue_study, create_reply_study
from modeling.studies.drafts import StudyDesign
from modeling.studies.model_raters import add_model_rater, parse_choice
from modeling.studies.pairwise_results import can_be_significant
from modeling.studies.pairwise_statistics import Outcome, compute_sample_size, fit_bradley_terry, summarize_outcomes
from modeling.studies.results import compute_study_results
from tests.corpus.test_releases import create_test_release
from tests.modeling.test_studies import rate_all_items
from tests.support.model_server import build_answer, build_failure, serve_model
from tests.support.projects import add_dialogues, create_client, get_user_access
from tests.support.releases import build_distinct_dialogues, build_lookup_dialogues
from tests.support.runs import create_finished_run
from tests.support.site import run_job_inline

BAD_REPLY = "嗯"


@pytest.fixture
def runs(cast):
    add_dialogues(cast.project, build_distinct_dialogues(40))
    release = create_test_release(cast.project, held_out_percent=25)
    repliers = {"gru": lambda pair: pair.reply, "lstm": lambda pair: BAD_REPLY}
    return [create_finished_run(release, cast.admin, reply, model) for model, reply in repliers.items()]


def create_study(cast, runs, raters):
    design = StudyDesign(raters, 30, 1, questions=["哪句更好？"])
    return create_reply_study(access=get_user_access(cast.project, cast.admin), runs=runs, design=design)


def choose_well(item):
    return item.expected_grade or (SECOND if item.utterances[-1]["text"] == BAD_REPLY else FIRST)


def test_a_pairwise_study_is_balanced_and_blind_and_leaves_out_an_inattentive_rater(cast, runs):
    study = create_study(cast, runs, [cast.first, cast.second])
    items = list(study.items.order_by("id"))
    assert sum(item.utterances[-1]["text"] == BAD_REPLY for item in items) == 15
    assert sum(bool(item.expected_grade) for item in items) == 3 and any(item.expected_grade for item in items[:7])
    page = create_client(cast.first).get(f"/p/{cast.project.pk}/rate/{study.pk}/").text
    assert "哪句更好？" in page and not re.search("gru|lstm", page, re.I)
    cast.first.ratings.all().delete()  # the page's reservation
    assert len(rate_all_items(study, cast.second, lambda item: FIRST + SECOND - choose_well(item))) <= 7
    assert rating.get_study_progress(study) == {"done": 0, "total": 30} and can_be_significant(study)
    with pytest.raises(BadInput, match="once the study is closed"):
        compute_study_results(study)
    assert len(rate_all_items(study, cast.first, choose_well)) == 33
    results = compute_study_results(study)
    (pair,) = results["questions"][0]["pairs"]
    assert (results["failed_rater_count"], results["ratings"], results["prefers_first"]) == (1, 30, 50)
    assert (pair["win_rate"], pair["wins"], pair["is_significant"]) == (100, 30, True) and 80 < pair["low"] < 100
    assert results["questions"][0]["bradley_terry"][0]["score"] == pytest.approx(math.log(30.5 / 0.5) / 2)
    assert not any(row["manual"] for row in build_leaderboards(runs[0].release)[0]["rows"])
    export = (
        create_client(cast.admin).get(f"/p/{cast.project.pk}/studies/{study.pk}/ratings/").content.decode("utf-8-sig")
    )
    used = [row for row in csv.DictReader(io.StringIO(export)) if row["is_used"] == "True"]
    assert len(used) == 30 and all(row[row["choice"]].startswith("GRU") for row in used)


def test_a_model_rates_both_orders_apart_from_people_and_resumes_without_paying_twice(cast, runs):
    study = create_study(cast, runs, [cast.first])
    access = get_user_access(cast.project, cast.admin)

    def respond(request):
        if request["number"] == 20:
            return build_failure(402)
        is_second = request["model"] == "fair" and re.search(rf"【1】\n.: {BAD_REPLY}\n", request["prompt"])
        return build_answer("<think>1 还是 2</think>" + ("【2】" if is_second else "1"))

    with serve_model(respond) as server:
        server.models = ["fair", "biased"]
        raters = [
            add_model_rater(access=access, study=study, endpoint=server.url, name=name, connection=Connection())
            for name in server.models
        ]
        with pytest.raises(BadInput, match="402"):
            run_job_inline(raters[0].job)
        assert (
            add_model_rater(access=access, study=study, endpoint=server.url, name="fair", connection=Connection())
            == raters[0]
        )
        for rater in raters:
            run_job_inline(rater.job)
    assert len(server.requests) == 2 * 60 + 1 and rating.get_study_progress(study) == {"done": 0, "total": 30}
    rate_all_items(study, cast.first, choose_well)
    results = compute_study_results(study)
    keys = ("prefers_first", "prefers_longer", "consistent_across_orders", "agreement_with_people")
    assert [[model[key] for key in keys] for model in results["model_raters"]] == [[50, 100, 100, 100], [100, 50, 0, 0]]
    assert [model["questions"][0]["pairs"][0]["win_rate"] for model in results["model_raters"]] == [100, 50]
    assert results["ratings"] == 30
    client, url = create_client(cast.admin), f"/p/{cast.project.pk}/studies/{study.pk}/"
    assert (
        "fair (model-labelled)" in client.get(url).text
        and client.get(f"{url}ratings/").text.count("model-labelled") == 120
    )


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("1", FIRST),
        ("**[2]**", SECOND),
        ("答：0。", TIE),
        ("Both 1 and 2 are fine.\n2", SECOND),
        ("1 or 2", None),
        ("12", None),
        ("", None),
    ],
)
def test_a_models_choice_is_read_only_where_it_is_clear(answer, expected):
    assert parse_choice(answer) == expected


def test_raters_who_could_search_are_not_preselected_and_find_nothing_until_the_study_closes(cast):
    for project, label in ((cast.project, "a"), (cast.elsewhere, "b")):
        add_dialogues(project, build_lookup_dialogues(label, 4))
    for user in (cast.admin, cast.reviewer):
        cast.elsewhere.memberships.create(user=user, is_admin=user == cast.admin, is_reviewer=True)
    form = create_client(cast.admin).get(f"/p/{cast.project.pk}/studies/?kind=dialogue_pairs").context["form"]
    assert list(form.initial["raters"]) == [cast.first, cast.second, cast.third]
    design = StudyDesign([cast.reviewer], 4, 1, questions=["更自然？", "更有趣？"], attention_checks=1)
    study = create_dialogue_study(
        access=get_user_access(cast.project, cast.admin), projects=[cast.project, cast.elsewhere], design=design
    )
    assert study.items.count() == 9

    def count_matches(user):
        client, counts = create_client(user), []
        client.defaults["HTTP_AUTHORIZATION"] = f"Bearer {issue_token(user=user, name='t')}"
        for project in (cast.project, cast.elsewhere):
            query = {"search": project.dialogues.first().revision.utterances[0]["text"]}
            counts.append(len(client.get(f"/p/{project.pk}/dialogues/", query).context["page"]))
            counts.append(len(client.get(f"/api/v1/projects/{project.pk}/dialogues/", query).json()["results"]))
        return counts

    client, url = create_client(cast.reviewer), f"/p/{cast.project.pk}/dialogues/"
    assert (
        not client.get(url).context["page"]
        and client.get(f"{url}{cast.project.dialogues.first().pk}/").status_code == 404
    )
    assert not any(count_matches(cast.reviewer)) and all(count_matches(cast.admin))
    rate_all_items(study, cast.reviewer, lambda item: item.expected_grade or TIE)
    assert all(count_matches(cast.reviewer))
    assert [row["pairs"][0]["ties"] for row in compute_study_results(study)["questions"]] == [4, 4]


@given(st.lists(st.integers(0, 30), min_size=16, max_size=16))
def test_bradley_terry_scores_predict_each_sources_wins(counts):
    wins = np.reshape(counts, (4, 4)) * (1 - np.eye(4))
    scores = fit_bradley_terry(wins)
    smoothed = wins + 0.5 * (1 - np.eye(4))
    expected_wins = (smoothed + smoothed.T) * scipy.special.expit(scores[:, None] - scores)
    assert expected_wins.sum(axis=1) == pytest.approx(smoothed.sum(axis=1), abs=1e-4)


@pytest.mark.parametrize(("win_rate", "low", "high"), [(0.5, 0, 0.1), (0.65, 0.7, 0.9)])
def test_the_suggested_sample_size_has_its_power_and_the_test_its_level(win_rate, low, high):
    rng, size = random.Random(0), compute_sample_size(0.65)
    samples = ([Outcome(0, 1, rng.random() < win_rate, index) for index in range(size)] for _ in range(150))
    significant_count = sum(summarize_outcomes(sample, 2, 1)["pairs"][0]["is_significant"] for sample in samples)
    assert (size, compute_sample_size(0.6)) == (85, 194) and low <= significant_count / 150 <= high


def test_a_few_clusters_or_none_give_no_significant_result():
    (pair,) = summarize_outcomes([Outcome(0, 1, 1, index % 3) for index in range(90)], 2, 1)["pairs"]
    assert (pair["win_rate"], pair["p_value"]) == (100, 0.25)
    assert summarize_outcomes([], 2, 1) == {"pairs": [], "bradley_terry": []}
