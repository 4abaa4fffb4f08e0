import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from annotation.review.batches import decide_batch, freeze_batch
from corpus.import_undo import undo_import
from duologue.files.storage import extract_stored_directory
from duologue.tracker import Tracker
from tests.annotation.test_deliveries import add_copied_passage, get_outcomes
from tests.corpus.test_releases import create_test_release
from tests.support.data import MARATHON, build_delivery_record, encode_json_lines
from tests.support.projects import create_client, create_member, deliver_records, set_review_settings, submit_review
from tests.support.site import run_job_inline


def freeze_sample(cast):
    batch = freeze_batch(project=cast.project, actor=cast.admin, team_id=None, sample_size=1, seed=0, tracker=Tracker())
    return batch, batch.dialogues.get(revisions__in=batch.sample)


@pytest.mark.parametrize("length", [0, 60, 210, len(MARATHON["text"]) - 10])
def test_an_empty_or_truncated_article_can_be_corrected(project, cast, length):
    truncated = build_delivery_record(1, article=MARATHON | {"text": MARATHON["text"][:length]})
    if deliver_records(project, [truncated], "North")[0]["status"] == "pending":
        submit_review(cast.reviewer, project.dialogues.get(), "return", comment="文章不完整")
    results = [deliver_records(project, [build_delivery_record(1)], "North")[0] for _time in range(2)]
    assert get_outcomes(results) == [("pending", "revised"), ("pending", "ignored")]
    dialogue = project.dialogues.get()
    assert (dialogue.article.text, dialogue.article.status) == (MARATHON["text"], "accepted")
    assert list(project.articles.filter(used_slot_count__gt=0).values_list("id", "used_slot_count")) == [
        (dialogue.article_id, 1)
    ]
    assert submit_review(cast.reviewer, dialogue)


@pytest.mark.parametrize("text", [MARATHON["text"][20:], MARATHON["text"][:-20] + "（阅读全文）"])
def test_one_upload_corrects_every_dialogue_on_a_damaged_article(project, cast, text):
    deliver_records(project, [build_delivery_record(number, article=MARATHON | {"text": text}) for number in range(3)])
    for dialogue in project.dialogues.all():
        submit_review(cast.reviewer, dialogue, "return")
    assert get_outcomes(deliver_records(project, map(build_delivery_record, range(3)))) == [("pending", "revised")] * 3
    assert list(project.articles.filter(status="accepted").values_list("text", "used_slot_count")) == [
        (MARATHON["text"], 3)
    ]


def test_a_correction_that_fails_a_rule_hides_neither_its_changes_nor_the_comment(project, cast):
    record = build_delivery_record(1)
    deliver_records(project, [record], "North")
    submit_review(cast.reviewer, project.dialogues.get(), "return", comment="请改第二句", notes={"9": "这句也不通"})
    record["utterances"][1]["text"] = "第一次改好的句子"
    record["utterances"][6:6] = [{"speaker": "A", "text": "新加的一句问话"}, {"speaker": "B", "text": "新加的一句回答"}]
    original_text = record["utterances"][4]["text"]
    deliver_records(project, [add_copied_passage(record)], "North")
    rows = create_client(cast.admin).get(f"/p/{project.pk}/deliveries/returned.csv").text
    assert "请改第二句" in rows and "12,这句也不通" in rows and "5,Copied from the article" in rows
    record["utterances"][4]["text"] = original_text
    (result,) = deliver_records(project, [record], "North")
    page = create_client(cast.reviewer).get(f"/p/{project.pk}/dialogues/{result['dialogue']}/")
    assert [change.utterance_number for change in page.context["changes"]] == [2, 7, 8]


@pytest.mark.parametrize(("first_team", "second_team"), [("North", ""), ("", "North"), ("North", "Nroth")])
def test_a_file_sent_again_under_another_team_is_stored_once(project, first_team, second_team):
    deliver_records(project, [build_delivery_record(1)], first_team)
    other_dialogue = build_delivery_record(2, id="d1")
    assert get_outcomes(deliver_records(project, [build_delivery_record(1), other_dialogue], second_team)) == [
        ("refused", "other_team"),
        ("pending", "new"),
    ]


def test_a_correction_keeps_its_team_and_metadata_and_an_undo_reports_it_as_kept(project):
    deliver_records(project, [add_copied_passage(build_delivery_record(1, metadata={"lot": 7}))], "North")
    assert get_outcomes(deliver_records(project, [build_delivery_record(1)], "north")) == [("pending", "revised")]
    assert project.dialogues.get().revision.metadata == {"dialogue": {"lot": 7}}
    result = undo_import(record=project.imports.latest("id"), actor=None, tracker=Tracker())
    assert result["kept"] == [{"kind": "dialogues", "reason": "reviewed", "count": 1}]


def test_dialogues_returned_unread_can_be_sent_again_unchanged(project, cast):
    records = list(map(build_delivery_record, range(3)))
    deliver_records(project, records, "North")
    batch, sampled = freeze_sample(cast)
    submit_review(cast.reviewer, sampled, "return")
    decide_batch(batch=batch, actor=cast.admin, decision="return", comment="请自查", tracker=Tracker())
    assert sorted(get_outcomes(deliver_records(project, records, "North"))) == [
        ("pending", "revised"),
        ("pending", "revised"),
        ("returned", "ignored"),
    ]


def test_a_waiting_dialogue_says_what_it_waits_for(project, cast):
    client = create_client(cast.admin)
    url = f"/p/{project.pk}/"
    unlabelled = build_delivery_record(9, article={"text": MARATHON["text"][::-1] + "青岚湖" * 2})
    (held,) = deliver_records(project, [unlabelled])
    for page in ("dialogues/", f"dialogues/{held['dialogue']}/", "review/", "review/quality/"):
        assert "Waits for an admin to accept its article" in client.get(url + page).text

    deliver_records(project, map(build_delivery_record, range(2)), "North")
    set_review_settings(project, second_review_percent=100, by_batch=True)
    assert "Waits for an admin to put it in a batch" in client.get(f"{url}dialogues/").text
    second_reviewer = create_member(project, "other", "reviewer")
    batch, sampled = freeze_sample(cast)
    for reviewer, decision, reason in [
        (cast.reviewer, "accept", "second_review"),
        (second_reviewer, "return", "dispute"),
    ]:
        submit_review(reviewer, sampled, decision)
        page = client.get(f"{url}review/batches/{batch.pk}/")
        assert page.context["waiting"] == [(reason, 1)]
        assert list(client.get(f"{url}dialogues/?waits_for={reason}&batch={batch.pk}").context["page"]) == [sampled]
    assert not page.context["can_review_sample"]


def test_deliveries_are_listed_and_a_dialogue_is_found_by_its_id(project, cast):
    deliver_records(project, [build_delivery_record(1)], "North", "north-week1.jsonl")
    deliver_records(project, [build_delivery_record(2, id="d1"), build_delivery_record(3)], "South", "south.jsonl")
    url = f"/p/{project.pk}/"
    lead = create_member(project, "lead", "lead", team="South")
    for user, expected in [
        (cast.admin, [("south.jsonl", "South"), ("north-week1.jsonl", "North")]),
        (lead, [("south.jsonl", "South")]),
    ]:
        client = create_client(user)
        assert [(row.name, row.team.name) for row in client.get(f"{url}deliveries/import/").context["page"]] == expected
        assert len(client.get(f"{url}dialogues/?name=d1").context["page"]) == len(expected)
        assert len(client.get(f"{url}dialogues/?search=d1").context["named"]) == len(expected)


def test_the_preview_can_name_a_new_team_and_the_datasheet_has_its_batch(project, cast):
    client = create_client(cast.admin)
    file = SimpleUploadedFile("d.jsonl", encode_json_lines(map(build_delivery_record, range(3))))
    client.post(client.post(f"/p/{project.pk}/deliveries/import/", {"uploads": file}).url, {"new_team": "East"})
    run_job_inline(project.jobs.get())
    assert project.dialogues.filter(team__name="East").count() == 3
    batch, sampled = freeze_sample(cast)
    submit_review(cast.reviewer, sampled)
    decide_batch(batch=batch, actor=cast.admin, decision="accept", comment="", tracker=Tracker())
    with extract_stored_directory(create_test_release(project).key) as directory:
        datasheet = (directory / "DATASHEET.md").read_text()
    assert "delivered by a supplier: 3." in datasheet and "3 dialogues had 0 defects in a sample of 1." in datasheet
