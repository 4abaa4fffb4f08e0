import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from annotation.review.queue import claim_next_dialogue
from annotation.rework.reopening import reopen_verdict
from corpus.articles.decisions import decide_articles
from duologue.errors import BadInput
from tests.annotation.test_rules import PASSAGE
from tests.corpus.test_article_files import build_csv, build_workbook
from tests.support.data import ARTICLES, MARATHON, build_delivery_record, encode_json_lines
from tests.support.projects import create_client, create_member, deliver_records, get_user_access, submit_review
from tests.support.site import run_job_inline


def get_outcomes(results):
    return [(result["status"], result["outcome"]) for result in results]


def add_copied_passage(record):
    record["utterances"][4]["text"] = PASSAGE
    return record


def test_a_dialogue_with_a_violation_is_returned_and_cannot_be_accepted(project, cast):
    valid, invalid = deliver_records(project, [build_delivery_record(1), add_copied_passage(build_delivery_record(2))])
    assert (valid["status"], valid["violations"], valid["flags"]) == ("pending", [], [])
    assert (invalid["status"], invalid["violations"]) == ("returned", [{"rule": "repetition", "utterance": 4}])
    dialogue = project.dialogues.get(name="d2")
    reopen_verdict(access=get_user_access(project, cast.admin), dialogue=dialogue)
    with pytest.raises(BadInput, match="violates"):
        submit_review(cast.reviewer, dialogue)
    assert project.articles.get().used_slot_count == 2


def test_dialogue_ids_are_scoped_to_a_team(project):
    deliver_records(
        project,
        [
            build_delivery_record(1),
            add_copied_passage(build_delivery_record(2)),
            add_copied_passage(build_delivery_record(3)),
        ],
        "North",
    )
    redelivered = [
        build_delivery_record(1),
        build_delivery_record(1, scenario="别的场景"),
        build_delivery_record(2),
        build_delivery_record(3, article=ARTICLES[1]),
    ]
    assert get_outcomes(deliver_records(project, redelivered, "North")) == [
        ("pending", "ignored"),
        ("refused", "not_returned"),
        ("pending", "revised"),
        ("refused", "other_article"),
    ]
    assert get_outcomes(deliver_records(project, [build_delivery_record(7, id="d1")], "South")) == [("pending", "new")]
    assert sorted(project.dialogues.values_list("revision_number", flat=True)) == [1, 1, 1, 2]


def test_delivered_articles_are_filtered(project, cast):
    def build_record(number, **article):
        return build_delivery_record(number, article=MARATHON | article)

    sensitive, held = deliver_records(project, [build_record(1, topic="时政"), build_record(2, topic="")])
    assert sensitive["violations"] == [{"rule": "article", "utterance": None, "reason": "sensitive"}]
    assert held["status"] == "pending" and claim_next_dialogue(get_user_access(project, cast.reviewer)) is None
    decide_articles(project=project, user=cast.admin, categories={project.articles.get(status="held").pk: "sports"})
    assert claim_next_dialogue(get_user_access(project, cast.reviewer)) == held["dialogue"]
    assert project.dialogues.get(name="d2").topic == "sports"
    (reprint,) = deliver_records(project, [build_record(3, title="转载")])
    assert project.dialogues.get(pk=reprint["dialogue"]).article.status == "accepted"


def test_a_correction_may_add_the_topic_and_speakers_names_are_not_kept(project):
    record = build_delivery_record(1)
    for utterance in record["utterances"]:
        utterance["speaker"] = {"A": "张三", "B": "李四"}[utterance["speaker"]]
    deliver_records(project, [record | {"article": MARATHON | {"topic": ""}, "scenario": ""}])
    assert get_outcomes(deliver_records(project, [record])) == [("pending", "revised")]
    dialogue = project.dialogues.get()
    assert (dialogue.topic, dialogue.article.used_slot_count) == ("sports", 1)
    assert {utterance["speaker"] for utterance in dialogue.revision.utterances} == {"A", "B"}


def build_table_rows(merge_cells):
    rows = [["交付清单"], ["对话编号", "说话人", "发言", "场景", "文章", "标题", "主题"]]
    for number in (1, 2):
        record = build_delivery_record(number)
        dialogue_cells = [record["scenario"], MARATHON["text"], MARATHON["title"], "体育"]
        for index, utterance in enumerate(record["utterances"]):
            if merge_cells and index > 0:
                rows.append(["", utterance["speaker"], utterance["text"], *[""] * 4])
            else:
                rows.append([record["id"], utterance["speaker"], utterance["text"], *dialogue_cells])
    return [*rows, ["合计"]]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.xlsx", build_workbook([["说明"]], build_table_rows(merge_cells=True))),
        ("a.csv", build_csv(build_table_rows(merge_cells=False), "gbk")),
    ],
    ids=["xlsx", "csv"],
)
def test_a_table_with_a_row_for_each_utterance_is_equivalent_to_jsonl(project, name, content):
    assert get_outcomes(deliver_records(project, content, name=name)) == [("pending", "new")] * 2
    assert get_outcomes(deliver_records(project, map(build_delivery_record, (1, 2)))) == [("pending", "ignored")] * 2


def test_an_invalid_file_is_named_in_the_error_and_imports_nothing(project):
    rows = build_table_rows(merge_cells=False)
    rows[5][4] = "另一篇文章"
    for name, content, expected_error in [
        ("a.csv", build_csv(rows), "a.csv:12: The article or scenario differs"),
        ("a.csv", b"id,text\n1,hello\n", "needs a header with the columns"),
        (
            "a.jsonl",
            encode_json_lines([build_delivery_record(1), build_delivery_record(2, id="")]),
            "a.jsonl:2: Each dialogue needs an id",
        ),
    ]:
        with pytest.raises(BadInput, match=expected_error):
            deliver_records(project, content, name=name)
    assert not project.articles.exists()


def test_a_lead_uploads_and_gets_a_table_of_failures_that_other_teams_do_not_see(project):
    north, south = (create_client(create_member(project, team, "lead", team=team)) for team in ("North", "South"))
    file = SimpleUploadedFile("d.jsonl", encode_json_lines([add_copied_passage(build_delivery_record(1, id="=1+1"))]))
    preview_url = north.post(f"/p/{project.pk}/deliveries/import/", {"uploads": file}).url
    assert (north.get(preview_url).status_code, south.get(preview_url).status_code) == (200, 404)
    job_url = north.post(preview_url).url
    job = run_job_inline(project.jobs.get())
    failures_url = f"/p/{project.pk}/deliveries/{job.pk}/failures.csv"
    assert north.get(failures_url).text.splitlines()[1] == "'=1+1,Returned,5,Copied from the article"
    for url in (job_url, failures_url, f"/p/{project.pk}/dialogues/{project.dialogues.get().pk}/"):
        assert (north.get(url).status_code, south.get(url).status_code) == (200, 404)


def test_returned_csv_lists_reviewer_comments_under_the_suppliers_ids(project, cast):
    deliver_records(project, [add_copied_passage(build_delivery_record(2, id="d1"))], "South")
    (result,) = deliver_records(project, [build_delivery_record(1)], "North")
    submit_review(
        cast.reviewer, project.dialogues.get(pk=result["dialogue"]), "return", reasons=["copied"], notes={"2": "重写"}
    )
    client = create_client(create_member(project, "lead", "lead", team="North"))
    response = client.get(f"/p/{project.pk}/deliveries/returned.csv")
    assert response.text.splitlines()[1:] == ["d1,Returned,,Copied,North", "d1,Returned,3,重写,North"]


def test_review_import_command(cli, db):
    (cli.directory / "d.jsonl").write_bytes(
        encode_json_lines([build_delivery_record(1), build_delivery_record(2, scenario="")])
    )
    results = cli.json("review", "import", "d.jsonl", "--team", "North", status=1)
    assert [(result["id"], result["status"]) for result in results] == [("d1", "pending"), ("d2", "returned")]
    (cli.directory / "d.jsonl").write_bytes(encode_json_lines([build_delivery_record(2)]))
    assert get_outcomes(cli.json("review", "import", "d.jsonl", "--team", "North")) == [("pending", "revised")]
