"""Sets up projects through the product's service functions."""

import uuid
from types import SimpleNamespace

from django.conf import settings
from django.contrib import auth
from django.contrib.auth.hashers import PBKDF2PasswordHasher
from django.contrib.sessions.backends.db import SessionStore
from django.db import transaction
from django.test import Client

from annotation.guidelines import acknowledge_guidelines
from annotation.models import ReviewSettings, RoomSettings
from annotation.review.deliveries import import_delivery
from annotation.review.verdicts import submit_verdict
from annotation.rooms.commands import command_to_event
from annotation.rooms.log import append_events
from annotation.rooms.log_reader import load_room_state
from annotation.rooms.opening import open_room
from corpus.articles.importing import import_articles
from corpus.articles.parsing import ImportOptions
from corpus.dialogues.importing import CorpusOptions, import_corpus
from duologue.accounts.access import get_access
from duologue.accounts.credentials import issue_token
from duologue.accounts.locks import lock_project
from duologue.accounts.members import get_or_create_team
from duologue.accounts.models import Project, User
from duologue.files.sources import build_memory_source
from duologue.site.project_settings.services import apply_settings
from duologue.tracker import Tracker
from tests.support.data import MARATHON_UTTERANCES, SCENARIO, encode_json_lines

PASSWORD = "correct horse battery"
_FAST_PASSWORD_HASH = PBKDF2PasswordHasher().encode(PASSWORD, "s" * 22, iterations=1)


def create_member(project, username, *roles, team=""):
    user = User.objects.create(username=username, password=_FAST_PASSWORD_HASH)
    project.memberships.create(
        user=user, team=get_or_create_team(project, team), **{f"is_{role}": True for role in roles}
    )
    acknowledge_guidelines(project=project, user=user, version=1)
    return user


def make_cast():
    project = Project.objects.create(name="main")
    other_project = Project.objects.create(name="elsewhere")
    # A dialogue's random name selects it for a second review, so tests must enable that explicitly.
    set_review_settings(project, second_review_percent=0)
    return SimpleNamespace(
        project=project,
        elsewhere=other_project,
        admin=create_member(project, "admin", "admin"),
        reviewer=create_member(project, "reviewer", "reviewer"),
        first=create_member(project, "first", "annotator"),
        second=create_member(project, "second", "annotator"),
        third=create_member(project, "third", "annotator"),
        outsider=create_member(other_project, "outsider", "admin", "reviewer", "annotator"),
    )


def get_user_access(project, user):
    return get_access(project.pk, user)


def create_session_key(user):
    session = SessionStore()
    session[auth.SESSION_KEY], session[auth.HASH_SESSION_KEY] = str(user.pk), user.get_session_auth_hash()
    session[auth.BACKEND_SESSION_KEY] = "django.contrib.auth.backends.ModelBackend"
    session.create()
    return session.session_key


def create_client(user):
    client = Client()
    client.cookies[settings.SESSION_COOKIE_NAME] = create_session_key(user)
    return client


def import_files(project, files, **options):
    sources = [build_memory_source(name, content) for name, content in files.items()]
    return import_articles(project=project, sources=sources, options=ImportOptions(**options), tracker=Tracker())


def add_articles(project, rows, **options):
    return import_files(project, {"articles.jsonl": encode_json_lines(rows)}, **options)


def import_corpus_files(project, files, **options):
    sources = [build_memory_source(name, content) for name, content in files.items()]
    return import_corpus(project=project, sources=sources, options=CorpusOptions(**options), tracker=Tracker())


def add_dialogues(project, records, **options):
    return import_corpus_files(project, {"corpus.jsonl": encode_json_lines(records)}, **options)


def create_room(project, *users):
    with transaction.atomic():
        lock_project(project.pk)
        return open_room(RoomSettings.get_for_project(project), *(user.pk for user in users))


def build_room_command(state, kind, **fields):
    """A command from a client that displays `state`."""
    displayed = {"number": state.last_utterance_number, "resumed": state.resume_number}
    return {"type": kind, "id": uuid.uuid4().hex, **displayed, **fields}


def send_room_command(room, speaker, kind, **fields):
    """Validates and commits one room command, as the socket handler does."""
    state = load_room_state(room)
    event = command_to_event(state, speaker, build_room_command(state, kind, **fields))
    assert append_events([event]) == {room.pk}
    room.refresh_from_db()
    return event


def agree_on_scenario(room, scenario=SCENARIO):
    proposal = send_room_command(room, "A", "propose", text=scenario)
    send_room_command(room, "B", "accept", number=proposal.number)
    return room


def send_utterances(room, texts, **fields):
    state = load_room_state(room)
    for text in texts:
        event = command_to_event(state, state.next_speaker, build_room_command(state, "say", text=text, **fields))
        assert append_events([event])
        state.apply(event)
    return state.utterance_events[-1].number


def create_finished_dialogue(project, first_user, second_user, texts=MARATHON_UTTERANCES, scenario=SCENARIO, **fields):
    room = agree_on_scenario(create_room(project, first_user, second_user), scenario)
    last_number = send_utterances(room, texts, **fields)
    if "mention" in load_room_state(room).get_blocking_rules():
        send_room_command(room, "A", "claim", utterance=0, sentence=0)
    send_room_command(room, "A", "confirm", number=last_number)
    send_room_command(room, "B", "confirm", number=last_number)
    return room.dialogue


def submit_review(user, dialogue, decision="accept", **verdict_fields):
    verdict_fields = verdict_fields or ({} if decision == "accept" else {"reasons": ["unnatural"]})
    return submit_verdict(
        access=get_user_access(dialogue.project, user), dialogue=dialogue, decision=decision, **verdict_fields
    )


def configure_project(project, **document):
    changes = apply_settings(project=project, document=document, actor=None)
    project.refresh_from_db()
    return changes


def set_review_settings(project, **changes):
    ReviewSettings.objects.update_or_create(project=project, defaults=changes)


def deliver_records(project, records, team="", name="delivery.jsonl"):
    supplier = get_or_create_team(project, team)
    content = records if isinstance(records, bytes) else encode_json_lines(records)
    sources = [build_memory_source(name, content)]
    return import_delivery(project=project, team_id=supplier and supplier.pk, sources=sources, tracker=Tracker())[
        "dialogues"
    ]


def create_api_client(user):
    client = create_client(user)
    client.defaults["HTTP_AUTHORIZATION"] = f"Bearer {issue_token(user=user, name=uuid.uuid4().hex)}"
    return client
