import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone

from annotation import jobs
from annotation.progress.member_stats import compute_reviewer_stats
from annotation.review import batches
from annotation.review.queue import claim_next_dialogue
from annotation.rework.reopening import reopen_verdict
from corpus.dialogues.withdrawal import withdraw_article
from corpus.models import Dialogue, Verdict
from duologue.errors import BadInput
from duologue.tracker import Tracker
from tests.corpus.test_releases import create_test_release
from tests.support.data import MARATHON, build_delivery_record
from tests.support.projects import (
    add_articles,
    create_client,
    create_finished_dialogue,
    create_member,
    create_room,
    deliver_records,
    get_user_access,
    make_cast,
    set_review_settings,
    submit_review,
)
from tests.support.site import enqueue_and_run

FLAGGED_FIELDS = {"scenario": "同事，电话13800138000。"}


@pytest.fixture
def dialogue(project, cast):
    add_articles(project, [MARATHON])
    return create_finished_dialogue(project, cast.first, cast.second)


def deliver_and_load_dialogues(project, records):
    return [Dialogue.objects.get(pk=result["dialogue"]) for result in deliver_records(project, records)]


def test_flagged_dialogues_are_queued_first_and_a_claim_is_exclusive_until_it_expires(project, cast):
    unflagged, flagged = deliver_and_load_dialogues(
        project, [build_delivery_record(1), build_delivery_record(2, **FLAGGED_FIELDS)]
    )
    reviewer, admin = (get_user_access(project, user) for user in (cast.reviewer, cast.admin))
    assert [claim_next_dialogue(access) for access in (reviewer, reviewer, admin)] == [
        flagged.pk,
        flagged.pk,
        unflagged.pk,
    ]
    with pytest.raises(BadInput, match="another reviewer holds it"):
        submit_review(cast.admin, flagged)
    Dialogue.objects.update(claimed_until=timezone.now() - timedelta(seconds=1))
    submit_review(cast.admin, unflagged)
    assert claim_next_dialogue(admin) == flagged.pk and claim_next_dialogue(reviewer) is None


def test_self_review_is_refused_and_author_names_are_hidden_by_default(project, cast, dialogue):
    cast.first.memberships.update(is_reviewer=True)
    assert claim_next_dialogue(get_user_access(project, cast.first)) is None
    with pytest.raises(BadInput, match="their own"):
        submit_review(cast.first, dialogue)
    url = f"/p/{project.pk}/dialogues/{dialogue.pk}/"
    assert "second" not in create_client(cast.reviewer).get(url).text
    set_review_settings(project, show_authors=True)
    assert "second" in create_client(cast.reviewer).get(url).text


def test_a_return_requires_a_reason_from_the_projects_codes(project, cast, dialogue):
    set_review_settings(project, reasons="跑题\n错别字")
    for invalid_arguments in (
        {"comment": " "},
        {"reasons": ["unnatural"]},
        {"notes": {"20": "没有这一句"}},
        {"reasons": ["跑题"], "review_round": 7},
    ):
        with pytest.raises(BadInput):
            submit_review(cast.reviewer, dialogue, "return", **invalid_arguments)
    submit_review(cast.reviewer, dialogue, "discard", reasons=["跑题"])
    assert (dialogue.state, project.articles.get().used_slot_count) == ("discarded", 0)
    assert project.audit.get().details["reasons"] == ["跑题"]


def test_the_second_review_is_blind_and_an_admin_settles_a_dispute(project, cast):
    set_review_settings(project, second_review_percent=100)
    single_reviewed, agreed, disputed = deliver_and_load_dialogues(project, map(build_delivery_record, range(3)))
    submit_review(cast.reviewer, single_reviewed)
    assert single_reviewed.state == "accepted"  # no second reviewer exists yet
    second_reviewer = create_member(project, "other", "reviewer")
    for dialogue, decision in ((agreed, "accept"), (disputed, "return")):
        submit_review(cast.reviewer, dialogue, decision, comment="第一位的意见")
        assert (
            dialogue.state == "pending"
            and claim_next_dialogue(get_user_access(project, second_reviewer)) == dialogue.pk
        )
        assert (
            "第一位的意见" not in create_client(second_reviewer).get(f"/p/{project.pk}/dialogues/{dialogue.pk}/").text
        )
        with pytest.raises(BadInput):
            submit_review(cast.reviewer, dialogue)
        submit_review(second_reviewer, dialogue)
    assert (agreed.state, disputed.state) == ("accepted", "disputed")
    with pytest.raises(BadInput):
        submit_review(create_member(project, "yet another", "reviewer"), disputed)
    submit_review(cast.admin, disputed)
    (second_stats, first_stats), overall = compute_reviewer_stats(project)
    assert disputed.state == "accepted"
    assert (overall["agreement"], second_stats["overturned"], first_stats["overturned"]) == (
        0.5,
        0,
        pytest.approx(1 / 3),
    )


def test_reopening_and_withdrawing_name_the_releases_affected(project, cast, dialogue):
    submit_review(cast.reviewer, dialogue)
    create_test_release(project)
    with pytest.raises(BadInput):
        reopen_verdict(access=get_user_access(project, create_member(project, "other", "reviewer")), dialogue=dialogue)
    assert reopen_verdict(access=get_user_access(project, cast.reviewer), dialogue=dialogue) == [1]
    submit_review(cast.reviewer, dialogue)
    create_test_release(project)
    room = create_room(project, cast.third, create_member(project, "fourth", "annotator"))
    assert withdraw_article(access=get_user_access(project, cast.admin), article=dialogue.article) == [1, 2]
    article = project.articles.get()
    assert (article.reason, article.used_slot_count) == ("withdrawn", 0)
    assert (project.dialogues.get().state, project.rooms.get(pk=room.pk).phase) == ("withdrawn", "abandoned")


def test_reopen_work_requeues_all_of_an_authors_dialogues(project, cast, dialogue):
    submit_review(cast.reviewer, dialogue)
    create_test_release(project)
    assert enqueue_and_run(jobs.REOPEN_WORK, project, user_id=cast.third.pk).result == {"dialogues": 0, "releases": []}
    assert enqueue_and_run(jobs.REOPEN_WORK, project, user_id=cast.first.pk).result == {"dialogues": 1, "releases": [1]}
    assert claim_next_dialogue(get_user_access(project, cast.reviewer)) == dialogue.pk


@pytest.mark.parametrize(("decision", "state"), [("accept", "accepted"), ("return", "returned")])
def test_a_batch_is_judged_by_a_seeded_sample_that_excludes_flagged_dialogues(project, cast, decision, state):
    set_review_settings(project, by_batch=True)
    flagged, *unflagged = deliver_and_load_dialogues(
        project, [build_delivery_record(99, **FLAGGED_FIELDS), *map(build_delivery_record, range(30))]
    )
    reviewer = get_user_access(project, cast.reviewer)
    batch = batches.freeze_batch(
        project=project, actor=cast.admin, team_id=None, sample_size=10, seed=4, tracker=Tracker()
    )
    (unbatched_dialogue,) = deliver_and_load_dialogues(project, [build_delivery_record(50)])
    options = {"batch": batch, "actor": cast.admin, "decision": decision, "comment": "抽检不合格", "tracker": Tracker()}
    with pytest.raises(BadInput, match="not been read"):
        batches.decide_batch(**options)
    reviewed_ids = []
    while dialogue_id := claim_next_dialogue(reviewer):
        submit_review(
            cast.reviewer, Dialogue.objects.get(pk=dialogue_id), "discard" if len(reviewed_ids) < 3 else "accept"
        )
        reviewed_ids.append(dialogue_id)
    assert reviewed_ids == [
        flagged.pk,
        *sorted(batches.random.Random(4).sample([dialogue.pk for dialogue in unflagged], 10)),
    ]
    defect_estimate = batches.estimate_defect_rate(batch)
    assert (defect_estimate.reviewed_count, defect_estimate.defects, defect_estimate.is_tolerable) == (10, 2, False)
    assert defect_estimate.interval == pytest.approx((0.0567, 0.5098), abs=1e-4)
    assert [batches.decide_batch(**options) for _ in range(2)] == [20, 0]
    assert set(batch.dialogues.exclude(id__in=reviewed_ids).values_list("state", flat=True)) == {state}
    assert (
        batch.dialogues.filter(state="discarded").count() == 2
        and Dialogue.objects.get(pk=unbatched_dialogue.pk).state == "pending"
    )


def test_concurrent_reviewers_judge_each_dialogue_exactly_once(transactional_db):
    project = make_cast().project
    contested, *uncontested = deliver_and_load_dialogues(project, map(build_delivery_record, range(40)))
    reviewers = [create_member(project, f"r{number}", "reviewer") for number in range(8)]

    def review_queue(user):
        with suppress(BadInput):
            submit_review(user, Dialogue.objects.get(pk=contested.pk))
        while dialogue_id := claim_next_dialogue(get_user_access(project, user)):
            submit_review(user, Dialogue.objects.get(pk=dialogue_id))  # a claim that was not exclusive would raise here
        connection.close()

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(review_queue, reviewers))
    assert sorted(Verdict.objects.values_list("revision__dialogue", flat=True)) == [
        dialogue.pk for dialogue in [contested, *uncontested]
    ]
    assert all(dialogue.state == "accepted" and dialogue.credits.count() == 1 for dialogue in project.dialogues.all())


def test_a_reprint_of_a_withdrawn_article_is_rejected(project, cast, dialogue):
    submit_review(cast.reviewer, dialogue)
    withdraw_article(access=get_user_access(project, cast.admin), article=dialogue.article)
    (reprint,) = deliver_records(
        project, [build_delivery_record(1, article=MARATHON | {"url": "https://example.org/reprint"})]
    )
    assert reprint["violations"] == [{"rule": "article", "utterance": None, "reason": "withdrawn"}]


def test_a_credit_is_reversed_for_the_team_that_received_it(project, cast, dialogue):
    cast.first.memberships.update(team=project.teams.create(name="North"))
    submit_review(cast.reviewer, dialogue)
    cast.first.memberships.update(team=project.teams.create(name="South"))
    reopen_verdict(access=get_user_access(project, cast.admin), dialogue=dialogue)
    assert sorted(dialogue.credits.filter(user=cast.first).values_list("team__name", "quantity")) == [
        ("North", -1),
        ("North", 1),
    ]


def test_reopen_work_excludes_pending_dialogues_from_batches(project, cast, dialogue):
    enqueue_and_run(jobs.REOPEN_WORK, project, user_id=cast.first.pk)
    assert not batches.get_unbatched_dialogues(project).exists()


def test_a_round_without_a_second_reviewer_can_be_reopened_and_a_disputing_admin_cannot_settle(project, cast):
    set_review_settings(project, second_review_percent=100)
    stuck, disputed = deliver_and_load_dialogues(project, map(build_delivery_record, range(2)))
    for dialogue in (stuck, disputed):
        submit_review(cast.admin, dialogue)
    submit_review(cast.reviewer, disputed, "return")
    create_member(project, "neutral", "admin")
    with pytest.raises(BadInput):
        submit_review(cast.admin, disputed)
    cast.reviewer.memberships.update(suspended=True)
    reopen_verdict(access=get_user_access(project, cast.admin), dialogue=stuck)
    submit_review(cast.admin, stuck)
    assert stuck.state == "accepted"


def test_a_reopened_verdict_is_hidden_from_authors_and_other_reviewers(project, cast):
    add_articles(project, [MARATHON])
    dialogue = create_finished_dialogue(project, cast.first, cast.second)
    url = f"/p/{project.pk}/dialogues/{dialogue.pk}/"
    submit_review(cast.reviewer, dialogue, "return", comment="写错的意见", notes={"0": "写错的批注"})
    reopen_verdict(access=get_user_access(project, cast.reviewer), dialogue=dialogue)
    assert "写错的" not in create_client(create_member(project, "other", "reviewer")).get(url).text
    submit_review(cast.reviewer, dialogue, "return", comment="正确的意见")
    for page in (url, f"{url}rework/", f"/p/{project.pk}/dialogues/"):
        text = create_client(cast.first).get(page).text
        assert "正确的意见" in text and "写错的" not in text


def test_the_reviewer_is_warned_before_a_return_discards(project, cast):
    (result,) = deliver_records(project, [build_delivery_record(1)])
    client = create_client(cast.reviewer)
    warnings = []
    for number in range(4):
        deliver_records(project, [build_delivery_record(1, scenario=f"第{number}个场景")])
        warnings.append("discards it" in client.get(f"/p/{project.pk}/dialogues/{result['dialogue']}/").text)
        submit_review(cast.reviewer, project.dialogues.get(), "return")
    assert warnings == [False, False, False, True] and project.dialogues.get().state == "discarded"


def test_the_audit_log_translates_reasons_and_counts_utterances_from_1(project, cast):
    record = build_delivery_record(1)
    record["utterances"][2]["text"] = "我的电话是13812345678"
    deliver_records(project, [record])
    dialogue = project.dialogues.get()
    create_client(cast.reviewer).post(
        f"/p/{project.pk}/flags/{dialogue.revision.flags.get().pk}/clear/", {"cleared": "yes"}
    )
    submit_review(cast.reviewer, dialogue, "return")
    page = create_client(cast.admin).get(f"/p/{project.pk}/audit/", headers={"Accept-Language": "zh-CN"})
    details = " ".join(details for _entry, _subject, details in page.context["rows"])
    assert "不自然" in details and re.search(r": 3\b", details) and not re.search("[A-Za-z]", details)
