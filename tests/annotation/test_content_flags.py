import pytest

from annotation.content_flags import find_content_flags
from annotation.content_flags.classifier import classify_text
from annotation.review.batches import freeze_batch
from annotation.review.scanning import scan_dialogues
from duologue.accounts.credentials import issue_token
from duologue.tracker import Tracker
from tests.support.data import SAMPLE_DIALOGUES, build_delivery_record, generate_news_text
from tests.support.projects import add_dialogues, create_client, deliver_records, set_review_settings


def find_kinds(text, language, article="", terms=""):
    return [flag.kind for flag in find_content_flags(article, {"0": text}, language=language, terms=terms)]


def build_record_saying(number, text):
    record = build_delivery_record(number)
    record["utterances"][5]["text"] = text
    return record


@pytest.mark.parametrize(
    ("text", "language", "expected"),
    [
        ("You are a fucking idiot.", "en", ["abusive_language"]),
        ("你就是個傻逼", "zh", ["abusive_language"]),
        ("As an AI language model, I do not watch football.", "en", ["generated_text"]),
        ("作为一个人工智能语言模型，我没有个人观点。", "zh", ["generated_text"]),
        ("Let's hurry so we get paid for this HIT", "en", ["task_reference"]),
        ("再聊两句凑够十轮就能提交了", "zh", ["task_reference"]),
        ("我觉得这场比赛很精彩", "en", ["language_mismatch"]),
        ("I think that the match was very good", "zh", ["language_mismatch"]),
        ("That song was a big hit in Scunthorpe.", "en", []),
        ("我新买的 iPhone 15 Pro Max 不错", "zh", []),
    ],
)
def test_each_cue_gives_its_flag(text, language, expected):
    assert find_kinds(text, language) == expected


def test_the_sample_dialogues_and_an_articles_own_words_are_not_flagged():
    assert not [text for dialogue in SAMPLE_DIALOGUES for text in dialogue["utterances"] if find_kinds(text, "zh")]
    assert find_kinds("He said: as an AI language model", "en", 'It answered "As an AI language model".') == []
    assert find_kinds("某某品牌ＡＣＭＥ不错", "zh", terms="acme\n") == ["project_term"]


@pytest.mark.parametrize(
    ("text", "language", "expected"),
    [
        ("Did the Requester ever pay you for these?", "en", "task_reference"),
        ("咱們這批的報酬什麼時候發", "zh", "task_reference"),
        ("Certainly! I’ve revised the wording to sound more casual.", "en", "generated_text"),
        ("已按您的需求润色，语气更轻松。", "zh", "generated_text"),
    ],
)
def test_the_classifier_quotes_its_cue_and_ignores_the_articles_text(text, language, expected):
    cue = dict(classify_text(text, str))[expected]
    assert all(part and part in text for part in cue.split(" … "))
    assert expected in find_kinds(text, language)
    assert find_kinds(text, language, article=text) == []


def test_the_classifier_reads_a_long_utterance_but_no_scenario():
    text = "今天天气不错，我去公园散步了。" * 20 + "咱们这批的报酬什么时候发"
    assert "task_reference" in find_kinds(text, "zh")
    assert list(find_content_flags("", {None: text}, language="zh")) == []


@pytest.mark.parametrize("text", ["", " ", "\u200b", "\ud800", "[" * 6000, "ﬁ㍿½" * 50 + "我们的任务报酬", "9" * 6000])
def test_the_classifier_accepts_any_text(text):
    assert all(0 < len(cue) <= 100 for _kind, cue in classify_text(text, str))


def test_flagged_dialogues_and_all_copies_of_a_template_stay_out_of_a_batch(project):
    records = [build_delivery_record(number) for number in range(42)]
    for record in records[:40]:
        for index in range(2, 8):
            record["utterances"][2 * index]["text"] = generate_news_text("template", index, 14)
    results = deliver_records(project, [*records, build_record_saying(50, "作为一个AI语言模型，我无法观看比赛")])
    assert [{"kind": "repeated_template"} in result["flags"] for result in results] == 40 * [True] + 3 * [False]
    batch = freeze_batch(project=project, actor=None, team_id=None, sample_size=1, seed=0, tracker=Tracker())
    assert sorted(batch.dialogues.values_list("name", flat=True)) == ["d40", "d41"]


def test_a_scan_flags_accepted_work_once_and_changes_no_verdict(project, cli):
    add_dialogues(project, [build_record_saying(0, "你这个脑残"), build_record_saying(1, "我用的是某牌手机")])
    assert cli.json("review", "scan", "--project", "main") == {"dialogues": 2, "new_flags": 1}
    set_review_settings(project, flag_terms="某牌")
    assert [scan_dialogues(project=project, tracker=Tracker())["new_flags"] for _ in range(2)] == [1, 0]
    assert set(project.dialogues.values_list("state", flat=True)) == {"accepted"}


def test_an_outside_flag_takes_a_dialogue_out_of_its_batch_and_shows_as_text(cast):
    deliver_records(cast.project, map(build_delivery_record, range(3)))
    batch = freeze_batch(project=cast.project, actor=None, team_id=None, sample_size=1, seed=0, tracker=Tracker())
    dialogue = batch.dialogues.filter(priority=3).first()
    client = create_client(cast.reviewer)
    headers = {"Authorization": f"Bearer {issue_token(user=cast.reviewer, name='t')}"}
    flag = {"dialogue": dialogue.pk, "checker": "toxicity", "comment": "<b>0.97</b>", "utterance": 3}
    statuses = [
        client.post(
            f"/api/v1/projects/{cast.project.pk}/flags/", flag | changes, "application/json", headers=headers
        ).status_code
        for changes in ({}, {}, {"utterance": 20}, {"revision": 2})
    ]
    dialogue.refresh_from_db()
    assert (statuses, dialogue.priority, dialogue.revision.flags.count()) == ([201, 201, 400, 400], 0, 1)
    assert "&lt;b&gt;0.97" in client.get(f"/p/{cast.project.pk}/dialogues/{dialogue.pk}/").text
