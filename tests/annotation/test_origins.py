"""Behaviour that depends on a dialogue's origin: a room, a delivery or a corpus."""

import json

import pytest

from annotation.progress.dashboard import build_dashboard
from annotation.review.queue import claim_next_dialogue
from annotation.rework.reopening import reopen_verdict
from duologue.errors import BadInput
from tests.corpus.test_releases import create_test_release
from tests.support.data import build_delivery_record, build_dialogue_record
from tests.support.projects import add_dialogues, create_member, deliver_records, get_user_access, submit_review


def test_a_release_replaces_imported_speaker_names_with_letters(project, tmp_path):
    record = build_dialogue_record(0)
    for utterance in record["utterances"]:
        utterance["speaker"] = {"A": "王小明", "B": 'Li "Lei"'}[utterance["speaker"]]
    add_dialogues(project, [record])
    create_test_release(project, output_directory=tmp_path / "release", formats=["naturalconv"])
    content = b"".join(path.read_bytes() for path in (tmp_path / "release").rglob("*.*"))
    assert "王小明".encode() not in content and b"Lei" not in content
    (line,) = b"".join(path.read_bytes() for path in (tmp_path / "release").glob("*.jsonl")).splitlines()
    assert [
        {key: row[key] for key in ("speaker", "text")} for row in json.loads(line)["utterances"]
    ] == build_dialogue_record(0)["utterances"]
    assert add_dialogues(project, [record])["duplicates"] == 1


def test_a_reopened_imported_dialogue_is_not_returned_and_counts_towards_no_target(project, cast):
    add_dialogues(project, [build_dialogue_record(0)])
    dialogue = project.dialogues.get()
    reopen_verdict(access=get_user_access(project, cast.admin), dialogue=dialogue)
    with pytest.raises(BadInput, match="no authors to return it to"):
        submit_review(cast.reviewer, dialogue, "return")
    submit_review(cast.reviewer, dialogue)
    metrics = build_dashboard(project)
    assert (dialogue.state, metrics.accepted, metrics.first_pass_yield) == ("accepted", 0, None)
    assert not dialogue.credits.exists()


def test_a_suppliers_reviewer_does_not_review_their_teams_delivery(project, cast):
    supplier = create_member(project, "supplier", "reviewer", team="北区")
    deliver_records(project, [build_delivery_record(1)], "北区")
    assert claim_next_dialogue(get_user_access(project, supplier)) is None
    with pytest.raises(BadInput, match="their own dialogue"):
        submit_review(supplier, project.dialogues.get())
    assert (
        submit_review(create_member(project, "other", "reviewer", team="南区"), project.dialogues.get()).decision
        == "accept"
    )


@pytest.mark.parametrize(
    ("change", "violation"),
    [
        ({"text": " \u200b"}, {"rule": "blank", "utterance": 20}),
        ({"text": "长" * 6000}, {"rule": "too_long", "utterance": 20}),
        ({"text": "空\0字符"}, {"rule": "malformed", "utterance": 20}),
        ({"speaker": "C"}, {"rule": "speakers", "utterance": None}),
    ],
)
def test_a_delivery_is_returned_for_what_a_room_would_refuse(project, change, violation):
    record = build_delivery_record(1)
    record["utterances"].append({"speaker": "A", "text": "最后再说一句话。"} | change)
    (result,) = deliver_records(project, [record])
    assert (result["status"], result["violations"][0]) == ("returned", violation)
