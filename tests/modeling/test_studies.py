import csv
import re
import threading
from collections import Counter

import pytest
from django.db import connection
from hypothesis import given
from hypothesis import strategies as st

from duologue.accounts.credentials import issue_token
from duologue.errors import BadInput
from duologue.text.words import get_tokenizer
from modeling.leaderboard.boards import build_leaderboards
from modeling.models import Rating
from modeling.studies import rating
from modeling.studies.creating import create_dialogue_study, create_reply_study
from modeling.studies.drafts import StudyDesign
from modeling.studies.results import compute_krippendorff_alpha, compute_study_results
from modeling.studies.spacing import normalize_spacing
from tests.corpus.test_releases import create_test_release
from tests.support.data import MARATHON, MARATHON_UTTERANCES
from tests.support.projects import (
    add_articles,
    add_dialogues,
    create_client,
    create_finished_dialogue,
    create_member,
    get_user_access,
    make_cast,
    submit_review,
)
from tests.support.releases import build_distinct_dialogues
from tests.support.runs import create_finished_run


def rate_all_items(study, rater, get_grade):
    rated_items = []
    while item := rating.reserve_next_item(study, rater):
        rated_items.append(item)
        rating.record_rating(study=study, rater=rater, item=item, grade=get_grade(item))
    return rated_items


def test_a_reply_study_is_blind_until_closed_and_then_fills_the_manual_column(cast):
    add_dialogues(cast.project, build_distinct_dialogues(20))
    corpus_release = create_test_release(cast.project, held_out_percent=25)
    project_url = f"/p/{cast.project.pk}"
    replies = {
        "gru": lambda pair: pair.reply,
        "lstm": lambda pair: " ".join(get_tokenizer("zh")(pair.reply)),
        "bm25": lambda pair: "嗯",
    }
    runs = [create_finished_run(corpus_release, cast.admin, reply, model) for model, reply in replies.items()]
    admin_client = create_client(cast.admin)
    admin_client.defaults["HTTP_AUTHORIZATION"] = f"Bearer {issue_token(user=cast.admin, name='t')}"
    api_url = f"/api/v1/projects/{cast.project.pk}/studies/"
    payload = {
        "kind": "replies",
        "sources": [run.pk for run in runs],
        "raters": [cast.first.pk, cast.admin.pk],
        "items_per_source": 10,
    }
    study_id = admin_client.post(api_url, payload, "application/json").json()["id"]
    api_url += f"{study_id}/"
    study = cast.project.studies.get()
    assert study.items.count() == 20  # two of the three differ in spacing alone
    is_bm25_reply = [item.utterances[-1]["text"] == "嗯" for item in study.items.order_by("id")]
    assert is_bm25_reply not in (sorted(is_bm25_reply), sorted(is_bm25_reply)[::-1], [False, True] * 10)

    page = create_client(cast.first).get(f"{project_url}/rate/{study.pk}/").text
    assert not re.search(r"(?i)\b(gru|lstm|bm25|runs?|d\d+#)\b", re.sub(r'value="\w{64}"', "", page))
    rate_all_items(study, cast.first, lambda item: 1 if item.utterances[-1]["text"] == "嗯" else 3)
    for url in (f"{api_url}results/", f"{api_url}ratings/", f"{project_url}/studies/{study.pk}/ratings/"):
        assert admin_client.get(url).status_code == 400
    assert "GRU" not in admin_client.get(f"{project_url}/replies/").text
    for page in ("download", "chat"):
        response = admin_client.get(f"{project_url}/runs/{runs[0].pk}/{page}/")
        assert response.status_code == 403 and "hidden from you until it closes" in response.text
    assert {row["manual"] for row in build_leaderboards(corpus_release)[0]["rows"]} == {None}

    rate_all_items(study, cast.admin, lambda item: 1 if item.utterances[-1]["text"] == "嗯" else 2)
    results = admin_client.get(f"{api_url}results/").json()
    assert [(source["mean"], source["items"]) for source in results["sources"]] == [(2.5, 10), (2.5, 10), (1, 10)]
    assert {row["model"]: row["manual"] for row in build_leaderboards(corpus_release)[0]["rows"]} == {
        "gru": 2.5,
        "lstm": 2.5,
        "bm25": 1,
        "constant": None,
        "echo": None,
    }
    rows = list(csv.DictReader(admin_client.get(f"{api_url}ratings/").text.removeprefix("\ufeff").splitlines()))
    assert Counter((row["source"][:3], row["rater"], row["grade"]) for row in rows)["LST", "admin", "2"] == 10
    with pytest.raises(BadInput, match="closed"):
        rating.record_rating(study=study, rater=cast.first, item=study.items.first(), grade=2)


def test_a_dialogue_study_copies_dialogues_and_excludes_their_authors(cast):
    add_articles(cast.project, [MARATHON])
    dialogue = create_finished_dialogue(
        cast.project, cast.first, cast.second, [*MARATHON_UTTERANCES, "我的电话是13800138000。", "好的，记下了。"]
    )
    submit_review(cast.reviewer, dialogue)
    add_dialogues(cast.elsewhere, build_distinct_dialogues(5))

    def create_study():
        design = StudyDesign([cast.first, cast.third], items_per_source=3)
        projects = [cast.project, cast.elsewhere]
        return create_dialogue_study(access=get_user_access(cast.project, cast.admin), projects=projects, design=design)

    with pytest.raises(BadInput, match="admin of every project"):
        create_study()
    cast.elsewhere.memberships.create(user=cast.admin, is_admin=True)
    study = create_study()
    same_seed_study = create_study()
    origins = sorted(study.items.values_list("entries__origin", flat=True))
    assert sorted(same_seed_study.items.values_list("entries__origin", flat=True)) == origins
    cast.elsewhere.dialogues.all().delete()
    item = study.items.get(authors=cast.first)
    assert "13800138000" not in str(item.utterances) and rating.count_blocked_items(study) == 1
    assert len(rate_all_items(study, cast.first, lambda item: 2)) == 3
    assert len(rate_all_items(study, cast.third, lambda item: 3)) == 4
    with pytest.raises(BadInput, match="their own"):
        rating.record_rating(study=study, rater=cast.first, item=item, grade=3)
    rating.set_raters(study, [cast.first, cast.third, cast.reviewer])
    assert rate_all_items(study, cast.reviewer, lambda item: 3) == [item]
    assert [(source["name"], source["mean"], source["low"]) for source in compute_study_results(study)["sources"]] == [
        ("main", 3, None),
        ("elsewhere", 2.5, 2.5),
    ]


def test_concurrent_raters_give_each_item_two_ratings_and_a_reload_keeps_the_reservation(transactional_db):
    cast = make_cast()
    add_dialogues(cast.project, build_distinct_dialogues(15))
    raters = [create_member(cast.project, f"rater{number}", "annotator") for number in range(5)]
    study = create_dialogue_study(
        access=get_user_access(cast.project, cast.admin), projects=[cast.project], design=StudyDesign(raters)
    )
    reserved_items = [rating.reserve_next_item(study, rater) for rater in raters]
    assert reserved_items[0] == reserved_items[1] != reserved_items[2] == rating.reserve_next_item(study, raters[2])

    def rate_in_thread(rater):
        rate_all_items(type(study).objects.get(), rater, lambda item: 2)
        connection.close()

    threads = [threading.Thread(target=rate_in_thread, args=[rater]) for rater in raters]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert list(Counter(Rating.objects.filter(grade=2).values_list("item", flat=True)).values()) == [2] * 15
    assert cast.project.studies.get().closed_at


def test_runs_of_two_releases_or_too_few_raters_are_refused(cast):
    add_dialogues(cast.project, build_distinct_dialogues(6))
    runs = [create_finished_run(create_test_release(cast.project), cast.admin, str, "bm25") for _ in range(2)]
    two_raters = [cast.first, cast.second]
    access = get_user_access(cast.project, cast.admin)
    for selected_runs, raters, expected_error in (
        (runs, two_raters, "one release"),
        (runs[:1], two_raters[:1], "at least 2"),
        (runs[:1], [*two_raters, cast.outsider], "a role"),
    ):
        with pytest.raises(BadInput, match=expected_error):
            create_reply_study(access=access, runs=selected_runs, design=StudyDesign(raters))


def test_alpha_matches_a_worked_example():
    grades = [
        (rater, item, grade)
        for item, item_grades in enumerate([(1, 1), (2, 3), (3, 3)])
        for rater, grade in enumerate(item_grades)
    ]
    # Observed disagreement: 2 / 6. Expected: 2 * (2 * 1 * 1 + 2 * 3 * 4 + 1 * 3 * 1) / (6 * 5).
    assert compute_krippendorff_alpha([*grades, (0, 9, 1)]) == pytest.approx(1 - (2 / 6) / (58 / 30))
    assert compute_krippendorff_alpha(grades[:2]) is compute_krippendorff_alpha([]) is None


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("zh", "我在２００８年听过Taylor Swift和Beyoncé的歌，“很好听”。"),
        ("en", 'Well, it\'s "The Shape of Water" (2017). It cost $19.5 million!'),
    ],
)
def test_tokenized_text_is_normalized_to_standard_spacing(language, text):
    assert (
        normalize_spacing(" ".join(get_tokenizer(language)(text)), language)
        == normalize_spacing(text, language)
        == text
    )


@given(
    st.lists(st.sampled_from(["好", "ab", "12", ",", ".", '"', "(", "。"])), st.randoms(), st.sampled_from(["zh", "en"])
)
def test_normalized_text_is_independent_of_spaces_around_punctuation_and_chinese(words, rng, language):
    words = [word for word in words if language == "zh" or word != "好"]

    def join_with_random_spacing():
        text = ""
        for word, next_word in zip(words, [*words[1:], "。"], strict=False):
            separators = [" ", "\u3000", " \n"]
            if not (word + next_word).isascii() or not (word + next_word).isalnum():
                separators.append("")
            text += word + rng.choice(separators)
        return text

    assert normalize_spacing(join_with_random_spacing(), language) == normalize_spacing(
        join_with_random_spacing(), language
    )
