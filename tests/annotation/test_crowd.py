"""From a join link to a completion code and its payment."""

import json
import random
import re
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal
from urllib.parse import urlsplit

import pytest
from django.db.models import F
from django.test import Client
from django.utils import timezone

from annotation.crowd import joining, payouts
from annotation.crowd.funnel import build_funnel
from annotation.crowd.links import create_link, update_link
from annotation.crowd.progress import stop_after_lost_partner
from annotation.guidelines import acknowledge_guidelines
from annotation.ledger import sum_earnings
from annotation.models import Participant, Room, Seat, Ticket
from annotation.pairing import queue
from annotation.pairing.lobby import build_lobby_contexts
from annotation.review.scanning import flag_templates
from annotation.rework.editing import reopen_room
from annotation.rooms.commands import CommandRefused, command_to_event
from annotation.rooms.deadlines import sweep_rooms
from annotation.rooms.log import append_events
from annotation.rooms.log_reader import load_room_state
from corpus.models import Article
from duologue.accounts.models import User
from duologue.errors import BadInput
from duologue.jobs.models import Worker
from duologue.tracker import Tracker
from modeling.speakers.driver import take_turn
from tests.modeling.test_speakers import release_project
from tests.support.data import MARATHON, MARATHON_UTTERANCES, generate_news_text
from tests.support.forms import RenderedForm
from tests.support.projects import (
    add_articles,
    agree_on_scenario,
    build_room_command,
    configure_project,
    create_api_client,
    create_client,
    create_finished_dialogue,
    create_room,
    send_room_command,
    send_utterances,
    submit_review,
)

QUIZ = [{"text": f"Question {index}", "choices": ["right", "wrong"], "answer": "right"} for index in range(2)]


@pytest.fixture
def link(project):
    pay = {"rate": 3, "currency": "GBP"}
    configure_project(project, pay=pay, crowd={"dialogues_to_finish": 1, "wait_rate": 0.1, "max_wait_seconds": 70})
    add_articles(
        project, [MARATHON, *({"label": "体育", "text": generate_news_text("体育", seed)} for seed in range(3))]
    )
    return create_link(project=project, actor=None, team="crowd", capacity=4, platform="prolific")


def open_link(link, external_id, client=None):
    query = {"PROLIFIC_PID": external_id, "STUDY_ID": "study7", "SESSION_ID": f"session-{external_id}"}
    return (client or Client(HTTP_ACCEPT_LANGUAGE="en")).get(f"/join/{link.token}", query)


def join_link(link, external_id):
    """Returns the participant, with their browser as `client`."""
    response = RenderedForm(open_link(link, external_id), "version").submit(follow=True)
    participant = Participant.objects.get(external_id=external_id)
    acknowledge_guidelines(project=link.project, user=participant.user, version=1)
    participant.client = response.client
    return participant


def get_own_page(participant):
    participant.refresh_from_db()
    return participant.client.get(f"/p/{participant.project_id}/participation/")


def get_earnings(participant):
    return sum_earnings(participant.project_id, [participant.pk])[participant.pk]


def wait_in_queue(participants, seconds):
    """Runs a pairing round for each 5 simulated seconds."""
    project_id, user_ids = participants[0].project_id, [row.pk for row in participants]
    for user_id in user_ids:
        queue.join_queue(project_id, user_id)
    for _round in range(seconds // 5):
        Ticket.objects.update(seen_at=F("seen_at") - timedelta(seconds=5))
        queue.run_pairing_round(project_id, user_ids)
    for participant in participants:
        participant.refresh_from_db()


def finish_dialogue(link, *external_ids):
    participants = [join_link(link, external_id) for external_id in external_ids]
    Article.objects.exclude(title=MARATHON["title"]).delete()
    return create_finished_dialogue(link.project, *(row.user for row in participants)), *participants


def test_nothing_is_stored_before_consent_and_declining_has_its_code(link):
    user_count = User.objects.count()
    page = open_link(link, "p1")
    assert "3.00 GBP" in page.text and "duologue_session" not in page.cookies
    response = RenderedForm(page, "version").submit(decline="")
    assert f"complete?cc={link.codes['no_consent']}" in response.text
    assert User.objects.count() == user_count
    link.refresh_from_db()
    assert build_funnel(link)["steps"][1] == {"step": "consented", "count": 0, "dropped": 1}


def test_joining_grants_only_the_annotator_role_and_an_id_opens_no_account(link):
    form = RenderedForm(open_link(link, "p1"), "version")
    participant = join_link(link, "p1")
    membership = participant.user.memberships.get()
    assert (membership.is_annotator, membership.is_staff, membership.team.name) == (True, False, "crowd")
    assert (participant.study_id, participant.session_id, participant.consent_version) == ("study7", "session-p1", 1)
    for response in (form.submit(), open_link(link, "p1")):
        assert response.status_code == 410 and "_auth_user_id" not in response.client.session
    assert open_link(link, "p1", participant.client).url.endswith("/participation/")

    client, path = Client(), urlsplit(joining.get_resume_url(participant.user)).path
    assert client.post(path[:-1] + "x").status_code == 410
    assert client.get(path).status_code == 200 and "_auth_user_id" not in client.session
    client.post(path)
    assert client.session["_auth_user_id"] == str(participant.pk)


def test_a_repeated_request_gets_the_same_account(link):
    page = open_link(link, "")
    cookies = {name: morsel.value for name, morsel in page.client.cookies.items()}
    form = RenderedForm(page, "version")
    assert "Give your id" in form.submit().text
    for _attempt in range(2):
        page.client.cookies.clear()
        page.client.cookies.load(cookies)
        assert form.submit(participant_id=" p1 ").status_code == 302
    assert list(link.participants.values_list("external_id", flat=True)) == ["p1"]


def test_capacity_expiry_revocation_and_new_consent_hold_for_a_stale_page(link, project):
    form = RenderedForm(open_link(link, "late"), "version")
    participant = join_link(link, "p1")
    for changes, undo in [
        ({"capacity": 1}, {"capacity": 2}),
        ({"is_revoked": True}, {"is_revoked": False}),
        ({"expires_at": timezone.now()}, {"expires_at": timezone.now() + timedelta(days=1)}),
    ]:
        update_link(link, None, **changes)
        assert form.submit().status_code == 410 and get_own_page(participant).status_code == 200
        update_link(link, None, **undo)
    configure_project(project, consent={"zh-hans": "<b>新的条款</b>"})
    response = form.submit()
    assert "&lt;b&gt;新的条款" in response.text and link.participants.count() == 1
    RenderedForm(response, "version").submit()
    assert link.participants.get(external_id="late").consent_version == 2


def test_the_rate_limit_counts_each_address_and_ipv6_subnet(link):
    addresses = [f"2001:db8::{index:x}" for index in range(joining.MAX_ARRIVALS_PER_ADDRESS + 1)]
    results = [joining.is_within_rate_limit(link, address, "join") for address in addresses]
    assert results.count(True) == 150 and not results[-1]
    assert joining.is_within_rate_limit(link, "192.0.2.1", "join")


def test_approval_then_the_quiz_decide_who_may_chat(link, project, cast):
    configure_project(project, quiz=QUIZ)
    update_link(link, None, needs_approval=True)
    passing, failing, rejected = (join_link(link, name) for name in ("p1", "p2", "p3"))
    admin, action_url = create_client(cast.admin), f"/p/{project.pk}/crowd/{link.pk}/action/"
    admin.post(action_url, {"participants": [passing.pk, failing.pk]})
    admin.post(action_url, {"participants": [passing.pk, rejected.pk], "reject": ""})
    assert link.codes["screened_out"] in get_own_page(rejected).text
    assert create_room(project, passing.user, failing.user) is None

    form = RenderedForm(get_own_page(failing), "attempt")
    for _submission in range(2):
        response = form.submit(form="quiz", answer_0="right", answer_1="wrong", follow=True)
    assert "Your score was 50" in response.text and "Attempts left: 1" in response.text
    response = RenderedForm(response, "attempt").submit(form="quiz", answer_0="wrong", answer_1="wrong", follow=True)
    assert link.codes["screened_out"] in response.text
    response = RenderedForm(get_own_page(passing), "attempt").submit(form="quiz", answer_0="right", answer_1="right")
    assert response.url.endswith("/work/")
    assert [step["count"] for step in build_funnel(link)["steps"]][1:4] == [3, 2, 1]


def test_the_practice_room_makes_no_dialogue_and_uses_no_slot(link, project):
    configure_project(project, crowd={"has_practice_room": True})
    Worker.objects.create(name="w", queue="chat", heartbeat_at=timezone.now())
    slots = list(project.articles.order_by("id").values())
    wait_in_queue([participant := join_link(link, "p1")], 5)
    room = project.rooms.get(kind="practice")
    send_room_command(room, "A", "propose", text="两个同事在食堂")
    for text in MARATHON_UTTERANCES[:4:2]:
        send_room_command(room, "A", "say", text=text)
        take_turn(room.pk)
    send_room_command(room, "A", "claim", utterance=0, sentence=0)
    send_room_command(room, "A", "confirm")
    participant.refresh_from_db()
    assert (room.phase, participant.stage, participant.dialogue_count) == ("finished", "work", 0)
    assert not project.dialogues.exists() and list(project.articles.order_by("id").values()) == slots


def test_waiting_is_paid_and_ends_with_a_code_or_a_model(link, project):
    wait_in_queue([participant := join_link(link, "p1")], 55)
    assert (participant.outcome, get_earnings(participant)) == ("", Decimal("0.10"))
    wait_in_queue([participant], 30)
    assert (participant.code, get_earnings(participant)) == (link.codes["no_partner"], Decimal("0.20"))
    assert not Ticket.objects.exists()

    model = {"filled_by": "fallback", "endpoint": "http://localhost:1/v1", "model": "m"}
    configure_project(project, speakers={"B": model})
    Worker.objects.create(name="w", queue="chat", heartbeat_at=timezone.now())
    wait_in_queue([participant := join_link(link, "p2")], 60)
    assert not project.rooms.exists()
    wait_in_queue([participant], 15)
    assert not participant.outcome and project.rooms.get().protocol.value.model_speaker == "B"


def test_whoever_stays_is_paid_for_their_part_and_may_go_on(link, project):
    participants = {row.pk: row for row in (join_link(link, "p1"), join_link(link, "p2"))}
    room = agree_on_scenario(create_room(project, *(row.user for row in participants.values())))
    stayer, leaver = (participants[seat.user_id] for seat in room.seats.order_by("speaker"))
    send_utterances(room, MARATHON_UTTERANCES[:5])
    with pytest.raises(CommandRefused):
        send_room_command(room, "B", "pause")
    send_room_command(room, "B", "leave")
    assert (get_earnings(stayer), get_earnings(leaver)) == (Decimal("0.90"), 0)
    assert build_lobby_contexts(project.pk, [stayer.pk])[stayer.pk]["crowd"]["has_lost_partner"]
    for participant in (stayer, leaver):
        stop_after_lost_partner(participant)
    assert (stayer.code, leaver.code) == (link.codes["partner_left"], "")


def test_leaving_a_new_room_is_not_charged_to_the_opener(link, project):
    configure_project(project, protocol={"scenario": "none"})
    room = create_room(project, join_link(link, "p1").user, join_link(link, "p2").user)
    send_room_command(room, "B", "leave")
    assert room.abandoned_by == room.seats.get(speaker="B").user


def test_an_idle_room_ends_and_pays_the_speaker_who_waited(link, project):
    participants = {row.pk: row for row in (join_link(link, "p1"), join_link(link, "p2"))}
    room = agree_on_scenario(create_room(project, *(row.user for row in participants.values())))
    send_utterances(room, MARATHON_UTTERANCES[:3])
    past = timezone.now() - timedelta(seconds=181)
    room.events.update(created_at=past)
    project.rooms.update(deadline=past)
    sweep_rooms()
    room.refresh_from_db()
    earnings = [get_earnings(participants[seat.user_id]) for seat in room.seats.order_by("speaker")]
    assert (room.phase, room.stopped_how, earnings) == ("abandoned", "idle_end", [Decimal("0.60"), 0])


def test_a_dropped_connection_costs_no_pay_when_the_partner_leaves(link, project):
    participants = [join_link(link, "p1"), join_link(link, "p2")]
    room = agree_on_scenario(create_room(project, *(row.user for row in participants)))
    send_utterances(room, MARATHON_UTTERANCES[:2])
    state = load_room_state(room)
    event = command_to_event(state, "A", build_room_command(state, "leave"))
    event.data["partner_absent"] = True
    assert append_events([event]) and list(map(get_earnings, participants)) == [Decimal("0.30")] * 2


def test_strangers_see_aliases_and_a_blocked_pair_never_meets_again(link, project, cast):
    User.objects.filter(pk=cast.first.pk).update(name="Real Name")
    participant = join_link(link, "p1")
    room = create_room(project, participant.user, cast.first)
    assert "Real Name" not in participant.client.get(f"/p/{project.pk}/rooms/{room.pk}/").text
    send_room_command(room, room.seats.get(user=participant.user).speaker, "block", text="<i>rude</i>")
    assert room.phase == Room.Phase.ABANDONED and create_room(project, cast.first, participant.user) is None
    assert "&lt;i&gt;rude" in create_client(cast.admin).get(f"/p/{project.pk}/crowd/").text
    configure_project(project, pairing={"pair_within_team": True})
    assert create_room(project, cast.second, participant.user) is None
    assert create_room(project, join_link(link, "p2").user, participant.user)


def test_no_page_names_a_participants_partner(link, project, cast):
    User.objects.filter(pk=cast.first.pk).update(name="Real Name", username="real-name")
    participant = join_link(link, "p1")
    dialogue = create_finished_dialogue(project, participant.user, cast.first)
    submit_review(cast.reviewer, dialogue, "return")
    paths = [f"dialogues/{dialogue.pk}/{suffix}" for suffix in ("", "rework/")]
    responses = [
        participant.client.get(f"/p/{project.pk}/{path}", follow=True)
        for path in (*paths, "dialogues/", "annotators/", "statement/", f"rooms/{dialogue.rooms.get().pk}/")
    ]
    responses.append(create_api_client(participant.user).get(f"/api/v1/projects/{project.pk}/dialogues/{dialogue.pk}/"))
    for response in responses:
        assert response.status_code == 200 and not re.search("(?i)real.name", response.text), response.request


def test_each_amount_is_exported_once_and_no_id_enters_the_release(link, project, cast, tmp_path):
    configure_project(project, final_questionnaire=[{"text": "Fun?"}], team_rates={"crowd": 4.25})
    update_link(link, None, base_reward=Decimal(1))
    dialogue, first, second = finish_dialogue(link, "marker1", "marker2")
    page = get_own_page(first)
    assert link.codes["done"] not in page.text
    response = RenderedForm(page, "answer_0").submit(form="questionnaire", answer_0="4", follow=True)
    assert link.codes["done"] in response.text
    api, url = create_api_client(cast.admin), f"/api/v1/projects/{project.pk}/links/{link.pk}/payments/"
    assert api.post(url, {"kind": "bonuses"}, "application/json").status_code == 400
    submit_review(cast.reviewer, dialogue)
    Participant.objects.update(seen_at=timezone.now() - timedelta(hours=1))
    # The second has not answered the last questions, and may still earn the base reward.
    assert api.post(url, {"kind": "bonuses"}, "application/json").json()["content"] == "marker1,3.25\nmarker2,3.25\n"
    assert api.post(url, {"kind": "approvals"}, "application/json").json()["content"] == "marker1\n"
    assert [api.post(url, {"kind": kind}, "application/json").status_code for kind in ("approvals", "bonuses")] == [
        400,
        400,
    ]
    for model in (Participant, Seat):
        model.objects.update(seen_at=timezone.now() - timedelta(days=2))
    assert payouts.create_export(link, "bonuses", None).content == "marker2,1.00\n"
    assert (
        "For each hour" in create_client(cast.admin).get(f"/p/{project.pk}/statement/", HTTP_ACCEPT_LANGUAGE="en").text
    )

    release_project(project, tmp_path / "release")
    content = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()).decode(errors="replace")
    assert "version 1 of the consent text: 2" in content and "4.25 GBP" in content
    assert not any(secret in content for secret in ("marker", "study7", second.user.username, second.user.name))


def test_a_participant_downloads_and_withdraws_their_data_and_is_still_paid(link, project, cast):
    dialogue, first, _second = finish_dialogue(link, "p1", "p2")
    submit_review(cast.reviewer, dialogue)
    data = json.loads(first.client.get(f"/p/{project.pk}/participation/data.json").content)
    texts = [message["text"] for message in data["rooms"][0]["messages"] if message["kind"] == "say"]
    assert texts in (list(MARATHON_UTTERANCES[::2]), list(MARATHON_UTTERANCES[1::2])) and data["external_id"] == "p1"
    resume_path = urlsplit(joining.get_resume_url(first.user)).path
    assert link.codes["done"] in first.client.post(f"/p/{project.pk}/participation/withdraw/").text
    dialogue.refresh_from_db()
    assert dialogue.withdrawal and Client().post(resume_path).status_code == 410
    assert payouts.create_export(link, "bonuses", None).content == "p1,3.00\np2,3.00\n"
    payouts.create_export(link, "approvals", None)
    first.refresh_from_db()
    assert (first.external_id, first.session_id) == ("", "")


def test_a_participant_who_has_their_code_can_resume_a_room_for_rework(link, project, cast):
    configure_project(project, crowd={"dialogues_to_finish": 1})
    dialogue, first, _second = finish_dialogue(link, "p1", "p2")
    submit_review(cast.reviewer, dialogue, "return")
    assert "?state=returned" in get_own_page(first).text
    assert first.client.get(f"/p/{project.pk}/work/").status_code == 302
    room = reopen_room(dialogue=dialogue, user=first.user)
    assert first.client.get(f"/p/{project.pk}/work/").status_code == 200
    assert [row["id"] for row in build_lobby_contexts(project.pk, [first.pk])[first.pk]["paused"]] == [room.pk]


def test_a_model_partner_earns_no_waiting_pay_and_its_citations_decide_no_pay(link, project):
    speakers = {"B": {"filled_by": "model", "endpoint": "http://localhost:1/v1", "model": "m"}}
    configure_project(project, template="wizard", speakers=speakers)
    Worker.objects.create(name="w", queue="chat", heartbeat_at=timezone.now())
    participant = join_link(link, "p1")
    queue.join_queue(project.pk, participant.pk)
    queue.run_pairing_round(project.pk, [participant.pk])
    assert project.rooms.get().protocol.value.min_grounded_turns == get_earnings(participant) == 0


def test_a_high_return_rate_suspends_with_the_reason(link, project, cast):
    review = {"suspension_percent": 50, "suspension_min_dialogues": 1}
    configure_project(project, review=review, crowd={"dialogues_to_finish": 2})
    dialogue, first, _second = finish_dialogue(link, "p1", "p2")
    submit_review(cast.reviewer, dialogue, "return")
    page = get_own_page(first)
    assert "1 of 1 reviewed dialogues" in page.text and link.codes["screened_out"] in page.text


def test_first_dialogues_are_read_and_a_person_has_a_cap(project, cast):
    add_articles(project, [MARATHON])
    configure_project(project, review={"by_batch": True}, pairing={"max_dialogues_per_person": 1})
    dialogue = create_finished_dialogue(project, cast.first, cast.second)
    assert dialogue.priority == dialogue.Priority.MUST_READ
    add_articles(project, [{"label": "体育", "text": generate_news_text("体育", 1)}])
    assert create_room(project, cast.first, cast.third) is None
    assert build_lobby_contexts(project.pk, [cast.first.pk])[cast.first.pk]["state"] == "limit"


@pytest.mark.parametrize("rhythm, expected_count", [(0.02, 2), (0.7, 0)])
def test_automation_signals_are_flags(link, project, rhythm, expected_count):
    users = [join_link(link, f"p{index}").user for index in range(4)]
    texts = ["这一句很长很长的话是两个不同的账号一字不差地写出来的呀", *MARATHON_UTTERANCES[1:]]
    for pair in (users[:2], users[2:]):
        dialogue = create_finished_dialogue(project, *pair, texts, rhythm=rhythm)
    flag_templates(project.pk, [], Tracker())
    kinds = list(dialogue.revision.flags.values_list("kind", flat=True))
    assert (kinds.count("even_typing"), kinds.count("shared_text"), dialogue.state) == (expected_count, 1, "pending")


def test_links_refuse_bad_settings(link, cast):
    with pytest.raises(BadInput, match="set the rate first"):
        create_link(project=cast.elsewhere, actor=None, team="t", capacity=1)
    for changes in ({"codes": {"done": link.codes["no_partner"]}}, {"completion_url": "javascript:x"}, {"capacity": 0}):
        with pytest.raises(BadInput):
            update_link(link, None, **changes)


def test_the_commands_create_show_and_revoke_a_link(link, cli):
    created = cli.json("crowd", "link", "--team", "t", "--capacity", "5", "--platform", "prolific", "--project", "main")
    assert "PROLIFIC_PID={{%PROLIFIC_PID%}}" in created["url"] and len(set(created["codes"].values())) == 5
    cli.run("crowd", "revoke", created["id"], "--project", "main")
    assert not cli.json("crowd", "status", created["id"], "--project", "main")["is_active"]
    assert cli.run("crowd", "export", created["id"], "bonuses", "--project", "main").returncode == 2


@pytest.mark.parametrize("seed", range(3))
def test_exports_in_any_order_add_up_to_the_earnings(link, cast, seed):
    rng = random.Random(seed)
    update_link(link, None, base_reward=Decimal(rng.randrange(300)) / 100)
    dialogue, first, _second = finish_dialogue(link, "p1", "p2")
    steps = ["accept", "approvals", "bonuses", "bonuses"]
    for step in [*rng.sample(steps, len(steps)), "bonuses"]:
        with suppress(BadInput):
            submit_review(cast.reviewer, dialogue) if step == "accept" else payouts.create_export(link, step, None)
    assert sum(first.payouts.values_list("amount", flat=True)) == get_earnings(first) == 3
