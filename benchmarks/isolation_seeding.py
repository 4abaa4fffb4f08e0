"""Seeds what `isolation.py` acts on. Called through `support.call_in_installation`."""

import random

from django.db import transaction

from annotation.rooms.commands import MAX_UTTERANCES
from annotation.rooms.log import append_server_event
from annotation.rooms.log_reader import load_room_state
from benchmarks import seeding, support
from duologue.accounts.credentials import issue_token
from duologue.accounts.models import Project
from tests.support.data import MARATHON, MARATHON_UTTERANCES
from tests.support.projects import (
    add_articles,
    agree_on_scenario,
    create_member,
    create_room,
    create_session_key,
    set_review_settings,
)


def _fill_room(room, utterance_characters):
    """Leaves room for one more utterance."""
    rng = random.Random(0)
    state = load_room_state(room)
    texts = list(MARATHON_UTTERANCES)
    while len(texts) < MAX_UTTERANCES - 1:
        texts.append("".join(rng.choices(support.load_utterances(), k=80))[:utterance_characters])
    with transaction.atomic():
        for text in texts:
            append_server_event(state, "say", speaker=state.next_speaker, text=text, seconds=60, pasted=0)


def seed_site(probe_room_count, utterance_characters):
    probe_seats = seeding.open_rooms(probe_room_count)
    project = Project.objects.get(name="default")
    project.articles.update(used_slot_count=10_000)
    add_articles(project, [MARATHON])
    set_review_settings(project, second_review_percent=0)
    users = {
        "admin": create_member(project, "admin", "admin"),
        "lead": create_member(project, "lead", "lead", team="supplier"),
        "A": create_member(project, "first", "annotator"),
        "B": create_member(project, "second", "annotator"),
    }
    room = agree_on_scenario(create_room(project, users["A"], users["B"]))
    _fill_room(room, utterance_characters)
    return {
        "probe_seats": probe_seats,
        "room": room.pk,
        "article": room.article_id,
        "sessions": {name: create_session_key(user) for name, user in users.items()},
        "tokens": {name: issue_token(user=user, name="benchmark") for name, user in users.items()},
    }
