import json
import random
from contextlib import suppress

import pytest
from django.db.models import Sum

from annotation.models import Credit
from annotation.review import batches
from annotation.review.diff import diff_revisions
from annotation.review.drafts import get_draft
from annotation.review.submission import DialogueContent, get_violations
from annotation.rework import editing
from annotation.rework.reopening import reopen_verdict
from annotation.rooms.commands import CommandRefused
from annotation.rooms.log import append_server_event
from annotation.rooms.log_reader import load_room_state
from corpus.dialogues.withdrawal import withdraw_article
from corpus.models import Dialogue, Revision
from corpus.releases.contents import load_masked_transcripts, snapshot_entries
from duologue.accounts.credentials import issue_token
from duologue.errors import BadInput
from duologue.tracker import Tracker
from duologue.versions import compute_version
from tests.annotation.test_rules import PASSAGE
from tests.support.data import ARTICLES, MARATHON, MARATHON_UTTERANCES, build_delivery_record, generate_news_text
from tests.support.projects import (
    add_articles,
    create_client,
    create_finished_dialogue,
    create_member,
    create_room,
    deliver_records,
    get_user_access,
    send_room_command,
    send_utterances,
    set_review_settings,
    submit_review,
)


@pytest.fixture
def returned_dialogue(project, cast):
    add_articles(project, [MARATHON])
    dialogue = create_finished_dialogue(project, cast.first, cast.second)
    submit_review(cast.reviewer, dialogue, "return")
    return dialogue


def confirm_current_draft(dialogue, *users):
    for user in users:
        editing.confirm_draft(dialogue=dialogue, user=user, version=get_draft(dialogue).version)


def get_utterance_texts(dialogue):
    return [utterance["text"] for utterance in dialogue.revision.utterances]


def test_authors_edit_only_their_utterances_and_both_confirm_the_same_version(returned_dialogue, cast):
    for user, key in ((cast.first, "1"), (cast.third, "0")):
        with pytest.raises(BadInput):
            editing.edit_draft(dialogue=returned_dialogue, user=user, texts={key: "不是我的"})
    editing.edit_draft(
        dialogue=returned_dialogue, user=cast.first, texts={"0": "早啊，你今天走路怎么这么慢？"}, scenario="两个邻居。"
    )
    confirm_current_draft(returned_dialogue, cast.first, cast.first)
    stale_version = get_draft(returned_dialogue).version
    editing.edit_draft(dialogue=returned_dialogue, user=cast.second, texts={"1": PASSAGE})
    with pytest.raises(BadInput, match="violates"):
        confirm_current_draft(returned_dialogue, cast.second)
    editing.edit_draft(dialogue=returned_dialogue, user=cast.second, texts={"1": "跑步去了。"})
    with pytest.raises(BadInput, match="has changed"):
        editing.confirm_draft(dialogue=returned_dialogue, user=cast.first, version=stale_version)
    confirm_current_draft(returned_dialogue, cast.second)
    assert returned_dialogue.state == "returned"
    confirm_current_draft(returned_dialogue, cast.first)
    old, new = returned_dialogue.revisions.order_by("number")
    assert (returned_dialogue.state, old.utterances[1]["text"], get_utterance_texts(returned_dialogue)[1]) == (
        "pending",
        MARATHON_UTTERANCES[1],
        "跑步去了。",
    )
    assert [(change.utterance_number, change.segments[-2:]) for change in diff_revisions(old, new)][1:] == [
        (1, [("inserted", "这么慢"), ("same", "？")]),
        (2, [("deleted", MARATHON_UTTERANCES[1]), ("inserted", "跑步去了。")]),
    ]


def resume_paused_room(room):
    assert append_server_event(load_room_state(room), "resume")


def test_a_dialogue_continues_in_its_room_after_an_exchange_is_deleted(returned_dialogue, cast):
    editing.delete_exchange(dialogue=returned_dialogue, user=cast.second, key="7")
    with pytest.raises(BadInput, match="violates"):
        confirm_current_draft(returned_dialogue, cast.first)
    room = editing.reopen_room(dialogue=returned_dialogue, user=cast.first)
    with pytest.raises(BadInput, match="reopened"):
        editing.edit_draft(dialogue=returned_dialogue, user=cast.first, texts={"0": "房间开着呢"})
    resume_paused_room(room)
    last_number = send_utterances(room, ["到了，回头一起吃饭。", "好啊，中午叫我。"])
    for speaker in "AB":
        send_room_command(room, speaker, "confirm", number=last_number)
    returned_dialogue.refresh_from_db()
    assert get_utterance_texts(returned_dialogue) == [
        *MARATHON_UTTERANCES[:7],
        *MARATHON_UTTERANCES[9:],
        "到了，回头一起吃饭。",
        "好啊，中午叫我。",
    ]
    assert (returned_dialogue.state, returned_dialogue.revision_number, returned_dialogue.article.used_slot_count) == (
        "pending",
        2,
        1,
    )


def test_leaving_a_reopened_room_saves_new_utterances_in_the_draft(returned_dialogue, cast):
    room = editing.reopen_room(dialogue=returned_dialogue, user=cast.first)
    resume_paused_room(room)
    send_utterances(room, ["多说的一句话。"])
    send_room_command(room, "B", "leave")
    assert get_draft(returned_dialogue).utterances[-1]["text"] == "多说的一句话。" and room.article.used_slot_count == 1
    assert [utterance["key"] for utterance in get_draft(returned_dialogue).utterances[:20]] == list(map(str, range(20)))
    editing.reset_draft(dialogue=returned_dialogue, user=cast.first)
    assert [utterance["text"] for utterance in get_draft(returned_dialogue).utterances] == MARATHON_UTTERANCES


def test_a_refused_form_preserves_its_input(returned_dialogue, cast):
    editing.delete_exchange(dialogue=returned_dialogue, user=cast.second, key="1")
    form = {
        "text_0": "新的第一句",
        "text_2": "被删掉的那句",
        "form_version": json.dumps(
            compute_version({"text_0": MARATHON_UTTERANCES[0], "text_2": MARATHON_UTTERANCES[2]})
        ),
    }
    page = (
        create_client(cast.first)
        .post(f"/p/{returned_dialogue.project_id}/dialogues/{returned_dialogue.pk}/rework/", form)
        .text
    )
    assert "新的第一句" in page and "被删掉的那句" in page


def test_a_partners_new_scenario_is_shown_before_it_is_replaced(returned_dialogue, cast):
    form = {
        "scenario": "我的场景",
        "form_version": json.dumps(compute_version({"scenario": returned_dialogue.revision.scenario})),
    }
    editing.edit_draft(dialogue=returned_dialogue, user=cast.second, texts={}, scenario="搭档的场景")
    page = (
        create_client(cast.first)
        .post(f"/p/{returned_dialogue.project_id}/dialogues/{returned_dialogue.pk}/rework/", form)
        .text
    )
    assert "“搭档的场景”" in page and "我的场景" in page and get_draft(returned_dialogue).scenario == "搭档的场景"


def test_a_reassigned_dialogue_is_credited_to_the_new_author(returned_dialogue, project, cast):
    cast.second.memberships.update(is_reviewer=True)
    editing.reassign_speaker(
        access=get_user_access(project, cast.admin),
        dialogue=returned_dialogue,
        speaker="B",
        assignee=cast.third.memberships.get(),
    )
    with pytest.raises(BadInput):
        confirm_current_draft(returned_dialogue, cast.second)
    assert create_room(project, cast.second, create_member(project, "fourth", "annotator")) is None
    confirm_current_draft(returned_dialogue, cast.third, cast.first)
    with pytest.raises(BadInput, match="their own"):
        submit_review(cast.second, returned_dialogue)
    submit_review(cast.reviewer, returned_dialogue)
    assert sorted(Credit.objects.values_list("user__username", "quantity")) == [("first", 1), ("third", 1)]


def test_exceeding_max_returns_discards_the_dialogue_and_releases_its_slot(returned_dialogue, project, cast):
    set_review_settings(project, max_returns=2)
    for expected in ("returned", "discarded"):
        confirm_current_draft(returned_dialogue, cast.first, cast.second)
        submit_review(cast.reviewer, returned_dialogue, "return")
        assert returned_dialogue.state == expected
    assert project.articles.get().used_slot_count == 0


@pytest.mark.parametrize("finishes_in_room", [False, True])
def test_keys_outlast_a_deletion_while_pages_the_api_and_masks_use_the_new_indexes(project, cast, finishes_in_room):
    add_articles(project, [MARATHON])
    texts = ["早上好呀。", "你也早上好。", *MARATHON_UTTERANCES, "我的电话是13800138000。", "好的，记下了。"]
    dialogue = create_finished_dialogue(project, cast.first, cast.second, texts)
    submit_review(cast.reviewer, dialogue, "return")
    editing.delete_exchange(dialogue=dialogue, user=cast.first, key="0")
    if finishes_in_room:
        room = editing.reopen_room(dialogue=dialogue, user=cast.first)
        assert append_server_event(load_room_state(room), "resume")
        for speaker in "AB":
            send_room_command(room, speaker, "confirm", number=load_room_state(room).utterance_events[-1].number)
    else:
        confirm_current_draft(dialogue, cast.first, cast.second)
    dialogue.refresh_from_db()
    assert [record["key"] for record in dialogue.revision.records] == list(map(str, range(2, len(texts))))

    client = create_client(cast.reviewer)
    client.defaults["HTTP_AUTHORIZATION"] = f"Bearer {issue_token(user=cast.reviewer, name='test')}"
    verdict = {"dialogue": dialogue.pk, "decision": "accept", "notes": {"0": "开头不错"}}
    response = client.post(f"/api/v1/projects/{project.pk}/verdicts/", verdict, content_type="application/json")
    assert response.json()["notes"] == {"0": "开头不错"} and dialogue.revision.verdicts.get().notes == {"2": "开头不错"}
    page = client.get(f"/p/{project.pk}/dialogues/{dialogue.pk}/").context
    assert page["shown"].utterances[0]["notes"] == ["开头不错"] and page["flags"][0]["quote"] == "13800138000"
    (published,) = load_masked_transcripts(snapshot_entries(project))
    assert [row["text"] for row in json.loads(published["utterances"])] == [*texts[2:-2], "我的电话是***。", texts[-1]]


@pytest.mark.parametrize("leaves_in_between", [False, True])
def test_a_comment_stays_with_an_utterance_that_is_retracted_and_typed_again(project, cast, leaves_in_between):
    add_articles(project, [MARATHON])
    dialogue = create_finished_dialogue(project, cast.first, cast.second)
    last_index = len(MARATHON_UTTERANCES) - 1
    submit_review(cast.reviewer, dialogue, "return", notes={str(last_index): "结尾太生硬"})

    def reopen_and_resume_room():
        room = editing.reopen_room(dialogue=dialogue, user=cast.first)
        assert append_server_event(load_room_state(room), "resume")
        return room

    room = reopen_and_resume_room()
    last_utterance = load_room_state(room).utterance_events[-1]
    send_room_command(room, last_utterance.speaker, "retract", number=last_utterance.number)
    if leaves_in_between:
        send_room_command(room, "A", "leave")
        room = reopen_and_resume_room()
    send_room_command(room, last_utterance.speaker, "say", text="那我们下次再聊吧。")
    send_room_command(room, "A", "leave")
    row = create_client(cast.first).get(f"/p/{project.pk}/dialogues/{dialogue.pk}/rework/").context["rows"][last_index]
    assert (row["text"], row["notes"], row["is_edited"]) == ("那我们下次再聊吧。", ["结尾太生硬"], True)


@pytest.mark.parametrize("seed", range(6))
def test_no_sequence_of_actions_loses_a_dialogue_accepts_a_violation_or_pays_twice(project, cast, seed):
    rng = random.Random(seed)
    admin_access = get_user_access(project, cast.admin)
    set_review_settings(project, second_review_percent=30, max_returns=2)
    reviewers = [cast.reviewer, cast.admin, create_member(project, "other", "reviewer")]
    add_articles(project, ARTICLES[:3])
    for first_author, second_author in ((cast.first, cast.second), (cast.second, cast.third)):
        create_finished_dialogue(project, first_author, second_author)
    deliver_records(project, [build_delivery_record(1), build_delivery_record(2, scenario="")])

    def choose_author(dialogue):
        return rng.choice([authorship.user for authorship in dialogue.authorships.all()] or [cast.first])

    def choose_utterance_key(dialogue):
        return rng.choice([utterance["key"] for utterance in get_draft(dialogue).utterances] or [""])

    def continue_in_room(dialogue):
        room = editing.get_reopened_room(dialogue) or editing.reopen_room(
            dialogue=dialogue, user=choose_author(dialogue)
        )
        if room.phase != "open":
            resume_paused_room(room)
        last_number = send_utterances(room, [generate_news_text("more", rng.random(), 9) for _ in range(2)])
        final_command = rng.choice(["pause", "leave", "confirm"])
        try:
            for speaker in "AB"[: 1 + (final_command == "confirm")]:
                send_room_command(room, speaker, final_command, number=last_number)
        except CommandRefused:
            send_room_command(room, "A", "pause")

    def decide_next_batch(_dialogue):
        batch = project.batches.filter(decision="").first() or batches.freeze_batch(
            project=project, actor=None, team_id=None, sample_size=1, seed=seed, tracker=Tracker()
        )
        batches.decide_batch(
            batch=batch, actor=cast.admin, decision=rng.choice(["accept", "return"]), comment="", tracker=Tracker()
        )

    def review_dialogue(dialogue):
        submit_review(rng.choice(reviewers), dialogue, rng.choice(["accept"] * 3 + ["return"] * 3 + ["discard"]))

    def edit_utterance(dialogue):
        user = choose_author(dialogue)
        new_texts = {choose_utterance_key(dialogue): rng.choice([PASSAGE, "嗯", "换一种说法试试。"])}
        editing.edit_draft(dialogue=dialogue, user=user, texts=new_texts)

    def reassign_first_speaker(dialogue):
        assignee = rng.choice(list(project.memberships.order_by("id")))
        editing.reassign_speaker(access=admin_access, dialogue=dialogue, speaker="A", assignee=assignee)

    def redeliver_dialogue(_dialogue):
        record = build_delivery_record(rng.choice([1, 2]), scenario=rng.choice(["", f"场景{rng.random()}"]))
        deliver_records(project, [record])

    weighted_actions = [
        (10, review_dialogue),
        (8, lambda dialogue: confirm_current_draft(dialogue, choose_author(dialogue), choose_author(dialogue))),
        (3, edit_utterance),
        (
            1,
            lambda dialogue: editing.delete_exchange(
                dialogue=dialogue, user=choose_author(dialogue), key=choose_utterance_key(dialogue)
            ),
        ),
        (2, lambda dialogue: editing.reset_draft(dialogue=dialogue, user=choose_author(dialogue))),
        (2, continue_in_room),
        (4, lambda dialogue: reopen_verdict(access=admin_access, dialogue=dialogue)),
        (1, reassign_first_speaker),
        (3, redeliver_dialogue),
        (2, decide_next_batch),
        (0.1, lambda dialogue: withdraw_article(access=admin_access, article=dialogue.article)),
    ]
    weights, actions = zip(*weighted_actions, strict=True)
    previous_transcripts = {}
    states_seen = set()
    for _step in range(150):
        (action,) = rng.choices(actions, weights)
        with suppress(BadInput):
            action(rng.choice(list(project.dialogues.order_by("id"))))
        transcripts = dict(Revision.objects.values_list("id", "transcript"))
        assert previous_transcripts.items() <= transcripts.items() and Dialogue.objects.count() == 4
        previous_transcripts = transcripts
        for dialogue in Dialogue.objects.select_related("article"):
            states_seen.add(dialogue.state)
            revision = dialogue.revision
            is_accepted = dialogue.state == "accepted"
            balances = dict(dialogue.credits.values_list("user").annotate(net=Sum("quantity")))
            assert set(balances.values()) <= {0, 1}
            if dialogue.state != "withdrawn":
                assert sum(balances.values()) == is_accepted * (1 if dialogue.digest else 2)
            if is_accepted:
                assert not get_violations(
                    dialogue, DialogueContent(revision.scenario, revision.records, revision.mention_claim)
                )
            active_dialogues = dialogue.article.dialogues.exclude(state__in=["discarded", "withdrawn"])
            assert dialogue.article.used_slot_count == active_dialogues.count()
    assert {"pending", "accepted", "returned"} <= states_seen and len(previous_transcripts) > 4


def test_an_author_who_has_confirmed_is_no_longer_asked_for_rework(project, cast):
    add_articles(project, [MARATHON])
    dialogue = create_finished_dialogue(project, cast.first, cast.second)
    submit_review(cast.reviewer, dialogue, "return")
    editing.confirm_draft(dialogue=dialogue, user=cast.first, version=1)
    pages = [create_client(user).get(f"/p/{project.pk}/work/").text for user in (cast.first, cast.second)]
    assert ["Returned to you for rework: 1" in page for page in pages] == [False, True]
