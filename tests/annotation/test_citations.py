"""Citations and conflicts from the room through review and rework to reports and releases."""

import json

import pytest

from annotation.review.drafts import get_draft
from annotation.review.queue import get_review_queue
from annotation.rework.citations import correct_citations
from annotation.rework.editing import confirm_draft, delete_exchange, reopen_room
from annotation.rooms.commands import CommandRefused
from annotation.rooms.log import append_server_event
from annotation.rooms.log_reader import load_room_state
from corpus.dialogues.citation_labels import get_labels
from corpus.dialogues.grounding import get_groundings, queue_grounding
from corpus.models import AutomaticGrounding
from corpus.releases.building import create_release
from corpus.releases.options import ReleaseOptions
from corpus.reports.figures import build_project_report
from duologue.accounts.credentials import issue_token
from duologue.errors import BadInput
from duologue.tracker import Tracker
from tests.support.data import (
    HAT_TRICK,
    MATCH_REPORT,
    RIGHT_SCORE,
    UNGROUNDED_UTTERANCES,
    WRONG_SCORE,
    build_dialogue_record,
    encode_json_lines,
    find_sentence,
)
from tests.support.projects import (
    add_articles,
    add_dialogues,
    agree_on_scenario,
    create_client,
    create_finished_dialogue,
    create_member,
    create_room,
    deliver_records,
    get_user_access,
    import_corpus_files,
    send_room_command,
    send_utterances,
    submit_review,
)
from tests.support.site import run_job_inline

SCORE, STRIKER, STADIUM = (find_sentence(MATCH_REPORT["text"], phrase) for phrase in ("5-0", "帽子戏法", "2009"))
TEXTS = ["早上好，今天来得真早啊。", "是啊，昨天晚上没睡好觉。", WRONG_SCORE, HAT_TRICK, *UNGROUNDED_UTTERANCES]


@pytest.fixture
def room(cast):
    add_articles(cast.project, [MATCH_REPORT])
    return agree_on_scenario(create_room(cast.project, cast.first, cast.second))


@pytest.fixture
def dialogue(cast):
    add_articles(cast.project, [MATCH_REPORT])
    return create_finished_dialogue(cast.project, cast.first, cast.second, TEXTS)


def get_citations(dialogue, index):
    dialogue.refresh_from_db()
    grounding = get_groundings(dialogue.revision)[index]
    return grounding["citation_source"], grounding["citations"]


def correct(user, dialogue, index, citations, **options):
    access = get_user_access(dialogue.project, user)
    correct_citations(access=access, dialogue=dialogue, utterance=index, citations=citations, **options)


def release_utterances(project, directory, **options):
    create_release(project=project, options=ReleaseOptions(**options), tracker=Tracker(), output_directory=directory)
    lines = b"".join(path.read_bytes() for path in sorted(directory.glob("*.jsonl"))).splitlines()
    return [json.loads(line)["utterances"] for line in lines]


def test_a_conflict_is_reported_on_request_and_never_blocks(room):
    with pytest.raises(CommandRefused) as refusal:
        send_room_command(room, "A", "say", text=WRONG_SCORE, check_conflicts=True)
    assert refusal.value.details == {
        "conflicts": [{"utterance_value": "4-0", "article_value": "5-0"}],
        "citations": [tuple(SCORE)],
    }
    send_room_command(room, "A", "say", text=WRONG_SCORE)
    send_room_command(room, "B", "say", text=RIGHT_SCORE, check_conflicts=True)
    assert len(load_room_state(room).utterance_events) == 2


def test_only_its_author_corrects_an_utterance_in_a_room_and_a_retraction_drops_the_correction(room):
    number = send_utterances(room, [HAT_TRICK])
    for speaker, fields in (
        ("B", {}),
        ("A", {"citations": [[0, 10**6]]}),
        ("A", {"citations": [[True, 5]]}),
        ("A", {"number": 1}),
    ):
        with pytest.raises(CommandRefused):
            send_room_command(room, speaker, "cite", **{"citations": [SCORE]} | fields)
    send_room_command(room, "A", "cite", number=number, citations=[SCORE])
    assert load_room_state(room).get_citations(0) == {
        "number": number,
        "speaker": "A",
        "citations": [SCORE],
        "source": "author",
    }
    send_room_command(room, "A", "retract")
    send_utterances(room, [HAT_TRICK])
    assert load_room_state(room).get_citations(0)["citations"] == [tuple(STRIKER)]


def test_a_conflict_is_flagged_and_reviewed_before_an_earlier_dialogue(cast):
    add_articles(cast.project, [MATCH_REPORT])
    records = [build_dialogue_record(0, MATCH_REPORT, [RIGHT_SCORE, *UNGROUNDED_UTTERANCES[::-1]])]
    records.append(
        build_dialogue_record(1, MATCH_REPORT, [WRONG_SCORE, *(f"{text[::-1]}呀" for text in UNGROUNDED_UTTERANCES)])
    )
    records[0]["utterances"][1] |= {"citations": [STADIUM], "citation_source": "author"}
    clean, wrong = deliver_records(cast.project, records)
    assert (clean["flags"], wrong["flags"]) == ([], [{"kind": "fact_conflict"}])
    queue = list(get_review_queue(get_user_access(cast.project, cast.reviewer)))
    assert [item.pk for item in queue] == [wrong["dialogue"], clean["dialogue"]]
    assert get_citations(queue[1], 1) == ("author", [STADIUM])


def test_a_persons_citation_outranks_the_automatic_one_and_follows_its_utterance_through_rework(cast, dialogue):
    assert get_citations(dialogue, 3) == ("automatic", [STRIKER])
    correct(cast.reviewer, dialogue, 3, [STADIUM])
    with pytest.raises(BadInput, match="cannot correct"):
        correct(cast.first, dialogue, 2, [])
    submit_review(cast.reviewer, dialogue, "return")
    correct(cast.first, dialogue, 2, [])
    with pytest.raises(BadInput, match="cannot correct"):
        correct(cast.first, dialogue, 3, [])
    delete_exchange(dialogue=dialogue, user=cast.first, key="0")
    for user in (cast.first, cast.second):
        confirm_draft(dialogue=dialogue, user=user, version=get_draft(dialogue).version)
    assert [get_citations(dialogue, index) for index in (0, 1)] == [("author", []), ("reviewer", [STADIUM])]
    with pytest.raises(BadInput, match="reworked meanwhile"):
        correct(cast.reviewer, dialogue, 3, [], revision=1)


def test_a_reopened_room_shows_and_keeps_a_reviewers_citation(cast, dialogue):
    correct(cast.reviewer, dialogue, 3, [STADIUM])
    submit_review(cast.reviewer, dialogue, "return")
    state = load_room_state(reopen_room(dialogue=dialogue, user=cast.first))
    assert (state.get_citations(3)["source"], state.get_citations(3)["citations"]) == ("reviewer", [STADIUM])
    assert not any("citations" in record for record in state.get_utterances())


def test_the_report_follows_a_correction_and_rates_annotators_and_teams(cast):
    add_articles(cast.project, [MATCH_REPORT])
    authors = [create_member(cast.project, name, "annotator", team=name * 2) for name in "甲乙"]
    # The method takes 四集 for the article's 四轮, and this test is about the report.
    dialogue = create_finished_dialogue(cast.project, *authors, [text.replace("四集", "几集") for text in TEXTS])
    submit_review(cast.reviewer, dialogue)
    figures = build_project_report(cast.project, Tracker())["grounding"]
    assert figures["grounded_rate"] == pytest.approx(100 * 2 / 24) and figures["article_coverage"] == 25
    for key, names in (("by_annotator", ["甲", "乙"]), ("by_team", ["甲甲", "乙乙"])):
        assert [(row["name"], row["conflict_rate"]) for row in figures[key]] == list(
            zip(names, [100 / 12, 0], strict=True)
        )
    correct(cast.reviewer, dialogue, 23, [STADIUM])
    figures = build_project_report(cast.project, Tracker())["grounding"]
    assert figures["article_coverage"] == 37.5 and figures["grounded_by_position"][-1] == 50


def test_a_release_has_citations_in_each_format_and_no_masked_value(cast, dialogue, tmp_path):
    from pyarrow import parquet

    correct(cast.reviewer, dialogue, 0, [STADIUM])
    client = create_client(cast.reviewer)
    client.post(f"/p/{cast.project.pk}/dialogues/{dialogue.pk}/mask/", {"text": "4-0"})
    submit_review(cast.reviewer, dialogue)
    (utterances,) = release_utterances(cast.project, tmp_path / "out", formats=["parquet", "naturalconv"])
    expected = [("reviewer", [STADIUM]), ("automatic", []), ("automatic", [SCORE]), ("automatic", [STRIKER])]
    assert [(row["citation_source"], row["citations"]) for row in utterances[:4]] == expected
    assert "4-0" not in json.dumps(utterances)
    assert parquet.read_table(tmp_path / "out/parquet").to_pylist()[0]["utterances"] == utterances
    (row,) = json.loads((tmp_path / "out/naturalconv/dialog_release.json").read_bytes())
    assert list(zip(row["citation_source"], row["citations"], strict=True))[:4] == expected

    import_corpus_files(cast.elsewhere, {path.name: path.read_bytes() for path in (tmp_path / "out").glob("*.json*")})
    copy = cast.elsewhere.dialogues.get()
    assert [get_citations(copy, index) for index in (0, 3)] == [("source", [STADIUM]), ("automatic", [STRIKER])]


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        (
            {"name": "灯塔", "messages": [
                {"message": "灯塔多高？"},
                {"message": "很高。", "attrs": [{"name": "灯塔", "attrname": "高度", "attrvalue": "40米"}]},
                {"message": "免费。", "attrs": [{"name": "灯塔", "attrname": "门票", "attrvalue": "免费。全年开放"}]},
            ]},
            [("source", []), ("source", ["灯塔 高度 40米"]), ("source", ["灯塔 门票 免费。全年开放"])],
        ),
        (
            {"chosen_topic": "Tea", "chosen_topic_passage": ["Tea is a drink.", "It is often hot."], "dialog": [
                {"speaker": "0_Wizard", "text": "Warm, usually.", "checked_sentence": {"chosen_Tea_1": "It is often hot."}},
                {"speaker": "1_Apprentice", "text": "Nice."},
                {"speaker": "0_Wizard", "text": "Yes.", "checked_sentence": {"no_passages_used": "no_passages_used"}},
            ]},
            [("source", ["It is often hot."]), ("automatic", []), ("source", [])],
        ),
    ],
)  # fmt: skip
def test_a_corpus_keeps_its_own_labels(project, tmp_path, record, expected):
    import_corpus_files(project, {"data.json": json.dumps([record]).encode()})
    text = project.articles.get().text
    (utterances,) = release_utterances(project, tmp_path / "out")
    assert [
        (row["citation_source"], [text[slice(*span)] for span in row["citations"]]) for row in utterances
    ] == expected


def test_one_job_grounds_the_dialogues_that_lack_current_results(project):
    add_dialogues(project, [build_dialogue_record(number, MATCH_REPORT, TEXTS) for number in range(3)])
    for expected_count in (3, 1):
        queue_grounding()
        queue_grounding()
        assert run_job_inline(project.jobs.get(state="queued")).result == {"dialogues": expected_count}
        queue_grounding()
        assert not project.jobs.filter(state="queued").exists()
        AutomaticGrounding.objects.filter(pk=AutomaticGrounding.objects.first().pk).update(signature="earlier")


def test_the_api_and_the_command_agree(cast, dialogue, cli, tmp_path):
    client = create_client(cast.reviewer)
    client.defaults["HTTP_AUTHORIZATION"] = f"Bearer {issue_token(user=cast.reviewer, name='t')}"
    root = f"/api/v1/projects/{cast.project.pk}"
    records = [build_dialogue_record(0, MATCH_REPORT, TEXTS), build_dialogue_record(1, {"id": "7"}, TEXTS)]
    (tmp_path / "d.jsonl").write_bytes(encode_json_lines(records))
    checked, without_text = cli.json("grounding", "check", "d.jsonl")
    assert without_text["utterances"][2] == {"citations": None, "support_score": None, "conflicts": None}
    assert "[2] 4-0 != 5-0" in cli.run("grounding", "check", "d.jsonl").stdout
    expected = {"utterances": [row | {"citation_source": "automatic"} for row in checked["utterances"]]}
    body = {"article_text": MATCH_REPORT["text"], "utterances": TEXTS}
    assert client.post(f"{root}/grounding/", body, "application/json").json() == expected
    assert client.get(f"{root}/dialogues/{dialogue.pk}/grounding/").json() == expected
    body = {"dialogue": dialogue.pk, "utterance": 2, "citations": [STADIUM]}
    for changes, status in (({"utterance": 99}, 400), ({"citations": [[5, 5]]}, 400), ({}, 201), ({}, 201)):
        assert client.post(f"{root}/citations/", body | changes, "application/json").status_code == status
    assert get_citations(dialogue, 2) == ("reviewer", [STADIUM])


def test_a_retracted_utterance_takes_its_citation_along_and_a_rooms_citation_is_stored_on_leaving(cast, dialogue):
    correct(cast.reviewer, dialogue, 23, [STADIUM])
    submit_review(cast.reviewer, dialogue, "return")
    room = reopen_room(dialogue=dialogue, user=cast.first)
    assert append_server_event(load_room_state(room), "resume")
    send_room_command(room, "B", "retract")
    send_room_command(room, "A", "cite", number=load_room_state(room).utterance_events[0].number, citations=[SCORE])
    send_utterances(room, ["明天早上记得带伞，别又淋着了。"])
    send_room_command(room, "A", "leave")
    assert get_labels(dialogue.pk) == {"0": ["author", [SCORE]]}
    assert not any("citations" in record for record in get_draft(dialogue).utterances)
