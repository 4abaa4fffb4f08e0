"""Edits, waivers, ratings, labels, gold dialogues and second samples."""

import pytest

from annotation.models import Credit
from annotation.progress.member_stats import compute_reviewer_stats
from annotation.review import batches
from annotation.review.gold import set_gold
from annotation.review.verdicts import mask_text
from annotation.review.waivers import waive_rule
from annotation.rework.reopening import reopen_verdict
from duologue.agreement import compute_fleiss_kappa
from duologue.errors import BadInput
from duologue.tracker import Tracker
from tests.annotation.test_provenance import read_records, read_release_text
from tests.corpus.test_releases import FORMATS, create_test_release
from tests.support.data import MARATHON, MARATHON_UTTERANCES, build_delivery_record
from tests.support.projects import (
    add_articles,
    create_client,
    create_finished_dialogue,
    create_member,
    deliver_records,
    get_user_access,
    set_review_settings,
    submit_review,
)

CORRECTION = "这一句改正了错别字。"


@pytest.fixture
def dialogue(cast):
    add_articles(cast.project, [MARATHON])
    return create_finished_dialogue(cast.project, cast.first, cast.second)


@pytest.fixture
def second_reviewer(project):
    set_review_settings(project, second_review_percent=100)
    return create_member(project, "other", "reviewer")


def test_an_edit_is_an_attributed_revision_that_the_authors_see_and_are_paid_for(cast, dialogue):
    submit_review(cast.reviewer, dialogue, edits={"6": CORRECTION, "7": MARATHON_UTTERANCES[7]})
    dialogue.refresh_from_db()
    assert (dialogue.state, dialogue.first_pass, dialogue.revision.edited_by) == ("accepted", True, cast.reviewer)
    assert [row["text"] for row in dialogue.revisions.get(number=1).utterances] == MARATHON_UTTERANCES
    assert Credit.objects.count() == 2
    page = create_client(cast.first).get(f"/p/{cast.project.pk}/dialogues/{dialogue.pk}/").text
    assert "Edited by a reviewer" in page and "<ins>" in page
    release = create_test_release(cast.project)
    record = read_records(release)[dialogue.name]
    assert (record["utterances"][6]["text"], record["review_basis"]) == (CORRECTION, "reviewed")
    assert all(line in read_release_text(release) for line in ("a reviewer edited: 1", "Read by one reviewer: 1"))


def test_an_edited_dialogue_can_be_reopened_and_discarded(cast, dialogue):
    submit_review(cast.reviewer, dialogue, edits={"6": CORRECTION})
    reopen_verdict(access=get_user_access(cast.project, cast.reviewer), dialogue=dialogue, review_round=None)
    submit_review(cast.reviewer, dialogue, "discard")
    assert dialogue.state == "discarded" and sum(Credit.objects.values_list("quantity", flat=True)) == 0


@pytest.mark.parametrize(
    ("decision", "edits", "message"),
    [
        ("accept", {"6": MARATHON["text"][:40]}, "Copied"),
        ("accept", {"6": " "}, "rule"),
        ("accept", {"99": "x"}, "no such"),
        ("return", {"6": "x"}, "only with Accept"),
    ],
)
def test_a_bad_edit_stores_nothing(cast, dialogue, decision, edits, message):
    with pytest.raises(BadInput, match=message):
        submit_review(cast.reviewer, dialogue, decision, edits=edits, comment="x")
    assert (dialogue.revisions.count(), cast.project.verdicts.count()) == (1, 0)


def test_two_reviewers_edits_ratings_and_labels_reach_the_release_with_their_agreement(cast, second_reviewer):
    set_review_settings(cast.project, ratings="fluency", utterance_labels="question\nopinion")
    deliver_records(cast.project, map(build_delivery_record, range(2)))
    first, second = cast.project.dialogues.order_by("id")
    with pytest.raises(BadInput, match="no such rating"):
        submit_review(cast.reviewer, first, ratings={"speed": 3})
    submit_review(cast.reviewer, first, ratings={"fluency": 5}, labels={"2": "question"}, edits={"4": CORRECTION})
    assert first.revision_number == 1  # the second reviewer reads the original
    submit_review(
        second_reviewer, first, ratings={"fluency": 4}, labels={"2": "question"}, edits={"5": "另一处也改好了"}
    )
    for reviewer in (cast.reviewer, second_reviewer):
        submit_review(reviewer, second, ratings={"fluency": 1})
    release = create_test_release(cast.project, formats=FORMATS)
    record = read_records(release)["d0"]
    assert [row["text"] for row in record["utterances"][4:6]] == [CORRECTION, "另一处也改好了"]
    assert [(row["reviewer"], row["grade"]) for row in record["ratings"]] == [("reviewer-1", 5), ("reviewer-2", 4)]
    assert [row["label"] for row in record["utterances"][2]["labels"]] == 2 * ["question"]
    # The observed disagreement is 2/4, and the expected one 102/12.
    assert release.manifest["agreement"] == {"ratings": {"fluency": pytest.approx(1 - 0.5 / 8.5)}, "labels": 1}


def test_a_waiver_sends_a_dialogue_to_a_reader_and_is_counted(cast):
    deliver_records(cast.project, [build_delivery_record(0, scenario="")], "北区")
    dialogue = cast.project.dialogues.get()
    access = get_user_access(cast.project, cast.admin)
    with pytest.raises(BadInput, match="no such violation"):
        waive_rule(access=access, dialogue=dialogue, rule="turns", reason="x")
    waive_rule(access=access, dialogue=dialogue, rule="scenario", reason="电话里约定的")
    with pytest.raises(BadInput, match="no such violation"):
        waive_rule(access=access, dialogue=dialogue, rule="scenario", reason="twice")
    assert dialogue.state == "pending" and not batches.get_unbatched_dialogues(cast.project).exists()
    submit_review(cast.reviewer, dialogue, edits={"6": CORRECTION})
    assert "waived the rule `scenario`: 1" in read_release_text(create_test_release(cast.project))
    assert "电话里约定的" in create_client(cast.admin).get(f"/p/{cast.project.pk}/audit/").text


def test_a_gold_dialogue_looks_like_work_and_scores_the_reviewer_without_changing(cast):
    set_review_settings(cast.project, gold_percent=100)
    deliver_records(cast.project, map(build_delivery_record, range(2)))
    gold, other = cast.project.dialogues.order_by("id")
    submit_review(cast.admin, gold, "discard", comment="机密的理由")
    set_gold(access=get_user_access(cast.project, cast.admin), dialogue=gold, is_gold=True)
    client = create_client(cast.reviewer)
    page = client.get(f"/p/{cast.project.pk}/review/", follow=True)
    assert page.context["dialogue"].pk == gold.pk and "Awaiting review" in page.text and "机密" not in page.text
    assert "机密" not in client.get(f"/p/{cast.project.pk}/dialogues/").text
    assert "a reason" in client.post(page.request["PATH_INFO"], {"decision": "discard", "review_round": 1}).text
    page = client.post(page.request["PATH_INFO"], {"decision": "accept", "review_round": 1}, follow=True)
    assert page.context["dialogue"].pk == other.pk
    set_gold(access=get_user_access(cast.project, cast.admin), dialogue=gold, is_gold=False)
    stats = compute_reviewer_stats(cast.project)[0][1]
    assert (gold.state, stats["gold_count"], stats["gold_right_count"]) == ("discarded", 1, 0)


def test_kappa_and_review_time(cast, second_reviewer):
    deliver_records(cast.project, map(build_delivery_record, range(4)))
    pairs = [("accept", "accept"), ("accept", "accept"), ("discard", "discard"), ("accept", "discard")]
    for dialogue, decisions in zip(cast.project.dialogues.order_by("id"), pairs, strict=True):
        for reviewer, decision, seconds in zip((cast.reviewer, second_reviewer), decisions, (30, 50), strict=True):
            submit_review(reviewer, dialogue, decision, comment="x", seconds=seconds)
    overall = compute_reviewer_stats(cast.project)[1]
    assert (overall["kappa"], overall["seconds"]) == (pytest.approx((0.75 - 34 / 64) / (1 - 34 / 64)), 40)
    assert compute_fleiss_kappa(1, [8, 0]) is None


def test_a_batch_is_judged_by_its_upper_bound():
    estimate = batches.DefectEstimate(40, 40, 1, 0.05, 1000)
    assert round(estimate.interval[1], 3) == 0.129 and not estimate.is_tolerable and not estimate.is_intolerable
    size = batches.suggest_sample_size(0.05)
    assert [batches.DefectEstimate(n, n, 1, 0.05, 1000).is_tolerable for n in (size - 1, size)] == [False, True]


def test_a_second_sample_is_drawn_once_and_must_be_read(cast):
    deliver_records(cast.project, map(build_delivery_record, range(6)))
    batch = batches.freeze_batch(
        project=cast.project, actor=None, team_id=None, sample_size=1, seed=0, tracker=Tracker()
    )
    submit_review(cast.reviewer, batch.dialogues.get(priority=1))
    client, url = create_client(cast.admin), f"/p/{cast.project.pk}/review/batches/{batch.pk}/"
    assert "does not show" in client.get(url).text
    responses = [client.post(url, {"sample_size": 2}, follow=True) for _ in range(2)]
    assert ["second sample already" in response.text for response in responses] == [False, True]
    with pytest.raises(BadInput, match="not been read"):
        batches.decide_batch(batch=batch, actor=cast.admin, decision="accept", comment="", tracker=Tracker())
    assert len(set(batch.sample)) == 3


def test_correcting_masked_text_keeps_it_masked(cast):
    record = build_delivery_record(0)
    record["utterances"][3]["text"] = "听说王小明住在幸福理3号呢"
    deliver_records(cast.project, [record])
    dialogue = cast.project.dialogues.get()
    mask_text(access=get_user_access(cast.project, cast.reviewer), dialogue=dialogue, text="王小明住在幸福理3号")
    submit_review(cast.reviewer, dialogue, edits={"3": "我听说王晓明住在幸福里3号呢。"})
    assert read_records(create_test_release(cast.project))["d0"]["utterances"][3]["text"] == "我听说***呢。"


@pytest.mark.parametrize("decision", ["accept", "discard"])
def test_a_verdict_after_reopening_an_edit_counts_for_the_submitted_revision(cast, decision):
    set_review_settings(cast.project, ratings="fluency")
    deliver_records(cast.project, [build_delivery_record(0)])
    batch = batches.freeze_batch(
        project=cast.project, actor=None, team_id=None, sample_size=1, seed=0, tracker=Tracker()
    )
    dialogue = cast.project.dialogues.get()
    submit_review(cast.reviewer, dialogue, edits={"6": CORRECTION}, ratings={"fluency": 1})
    reopen_verdict(access=get_user_access(cast.project, cast.admin), dialogue=dialogue, review_round=None)
    submit_review(cast.admin, dialogue, decision, ratings={"fluency": 5}, comment="x")
    dialogue.refresh_from_db()
    is_accepted, estimate = decision == "accept", batches.estimate_defect_rate(batch)
    assert (dialogue.first_pass, estimate.is_complete, estimate.defects) == (is_accepted, True, not is_accepted)
    assert compute_reviewer_stats(cast.project)[0][1]["overturned"] == (not is_accepted)
    if is_accepted:
        assert [row["grade"] for row in read_records(create_test_release(cast.project))["d0"]["ratings"]] == [5]


def test_conflicting_edits_go_to_an_admin_who_sees_both(cast, dialogue, second_reviewer):
    submit_review(cast.reviewer, dialogue, edits={"6": CORRECTION, "8": "只有一个人改了这句"})
    submit_review(second_reviewer, dialogue, edits={"6": "另一种改法在这里"})
    page = create_client(cast.admin).get(f"/p/{cast.project.pk}/dialogues/{dialogue.pk}/")
    assert dialogue.state == "disputed" and CORRECTION in page.text and "另一种改法" in page.text
    submit_review(cast.admin, dialogue, edits={"6": "管理员的改法"})
    assert [row["text"] for row in dialogue.revision.utterances[6:9]] == ["管理员的改法", *MARATHON_UTTERANCES[7:9]]


def test_a_waiver_ends_with_the_text_that_it_was_granted_for(cast):
    record = build_delivery_record(0)
    deliver_records(cast.project, [record | {"utterances": record["utterances"][:18]}], "北区")
    dialogue = cast.project.dialogues.get()
    waive_rule(access=get_user_access(cast.project, cast.admin), dialogue=dialogue, rule="turns", reason="x")
    submit_review(cast.reviewer, dialogue, "return")
    (result,) = deliver_records(cast.project, [record | {"utterances": record["utterances"][:2]}], "北区")
    assert [violation["rule"] for violation in result["violations"]] == ["turns"]
