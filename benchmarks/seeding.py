"""Seeds an installation's database. Called through `support.call_in_installation`, with Django set up."""

import json
import random
import time
from collections import Counter
from dataclasses import asdict
from datetime import date, timedelta
from pathlib import Path

from django.db import connection, transaction
from django.db.models import Sum
from django.db.models.functions import Length

from annotation.models import Credit, PairHistory, Room, RoomSettings, Seat
from annotation.review.batches import freeze_batch
from annotation.rooms.log_reader import load_room_state
from benchmarks import support
from corpus.models import Article, ArticleCounts, Authorship, Dialogue, Posting, Revision, Verdict
from corpus.releases.building import create_release
from corpus.releases.options import ReleaseOptions
from corpus.search.indexing import index_texts
from duologue.accounts.credentials import issue_token
from duologue.accounts.models import AuditEntry, Project, User
from duologue.database import get_database_timestamp, insert_rows, update_rows
from duologue.tracker import Tracker
from modeling.runs.executor import store_run_results
from modeling.runs.starting import build_paper_table_settings, start_runs
from modeling.studies.creating import create_reply_study
from modeling.studies.drafts import StudyDesign
from modeling.studies.rating import record_rating
from tests.support.data import MARATHON, build_delivery_record
from tests.support.projects import (
    add_articles,
    agree_on_scenario,
    create_member,
    create_room,
    create_session_key,
    deliver_records,
    get_user_access,
    import_corpus_files,
)
from tests.support.sockets import get_room_socket_path


@transaction.atomic
def open_rooms(count):
    """Creates `count` rooms, and returns `[socket path, session key, speaker]` for each seat."""
    project = Project.objects.get(name="default")
    rng = random.Random(0)
    add_articles(
        project, [{"label": "体育", "text": support.generate_article(rng, "体育", 800)[1]} for _ in range(count)]
    )
    annotators = [create_member(project, f"annotator{number}", "annotator") for number in range(2 * count)]
    rooms = [
        agree_on_scenario(create_room(project, first_user, second_user))
        for first_user, second_user in zip(annotators[::2], annotators[1::2], strict=True)
    ]
    return [
        [get_room_socket_path(room), create_session_key(seat.user), seat.speaker]
        for room in rooms
        for seat in room.seats.all()
    ]


def _insert_columns(model, **columns):
    """Each column is one value for all rows, or a list with a value for each."""
    row_count = next(len(values) for values in columns.values() if isinstance(values, list))
    column_values = [values if isinstance(values, list) else [values] * row_count for values in columns.values()]
    rows = list(zip(*column_values, strict=True))
    return sorted(
        row[0] for row in insert_rows(model, tuple(columns), rows, returning=model._meta.pk.column, skip_conflicts=True)
    )


@transaction.atomic
def seed_annotation_history():
    """Turns the imported corpus into work by 100 annotators in 4 teams, with its rooms, verdicts and credits."""
    project = Project.objects.get(name="default")
    rng = random.Random(0)
    now = get_database_timestamp()
    annotators = [
        create_member(project, f"annotator{number}", "annotator", team=f"team{number % 4}") for number in range(100)
    ]
    users_by_role = {role: create_member(project, role, role, team="team0") for role in ("admin", "reviewer", "lead")}
    reviewer_ids = [create_member(project, f"reviewer{number}", "reviewer").pk for number in range(8)]
    team_by_user = dict(project.memberships.values_list("user", "team"))
    dialogue_ids, article_ids = map(
        list, zip(*project.dialogues.order_by("id").values_list("id", "article"), strict=True)
    )
    revision_ids = list(Revision.objects.order_by("dialogue").values_list("id", flat=True))
    annotators_by_article = {article: rng.sample(annotators, 6) for article in dict.fromkeys(article_ids)}
    pairs = [[annotators_by_article[article].pop().pk for _ in "AB"] for article in article_ids]
    states = rng.choices(
        ["accepted", "pending", "returned", "discarded", "disputed"], [85, 10, 2, 2.9, 0.1], k=len(dialogue_ids)
    )
    days = [
        date.today() - timedelta(days=365 * (len(dialogue_ids) - index) // len(dialogue_ids))
        for index in range(len(dialogue_ids))
    ]
    columns = (
        "state",
        "accepted_on",
        "first_pass",
        "origin",
        "priority",
        "team_id",
        "partner_team_id",
        "corpus_id",
        "digest",
    )
    rows = [
        (
            state,
            day if state == "accepted" else None,
            None if state == "pending" else state == "accepted",
            "room",
            rng.choice([0, 2, 2, 2]),
            team_by_user[first_user_id],
            team_by_user[second_user_id],
            None,
            None,
            dialogue_id,
        )
        for dialogue_id, state, day, (first_user_id, second_user_id) in zip(
            dialogue_ids, states, days, pairs, strict=True
        )
    ]
    update_rows(Dialogue, columns, rows)
    project.articles.update(status="accepted", used_slot_count=3, corpus=None)
    project.imported_corpora.all().delete()
    project_column = {"project_id": project.pk}
    rooms = _insert_columns(
        Room,
        **project_column,
        article_id=article_ids,
        dialogue_id=dialogue_ids,
        phase="finished",
        created_at=now,
        stopped_how="",
        waited_seconds=8,
        rule_settings=json.dumps(asdict(RoomSettings.get_for_project(project).get_rule_settings())),
    )
    accepted_indexes = [index for index, state in enumerate(states) if state == "accepted"]
    for seat, speaker in enumerate("AB"):
        user_ids = [pair[seat] for pair in pairs]
        _insert_columns(
            Seat,
            **project_column,
            room_id=rooms,
            article_id=article_ids,
            user_id=user_ids,
            speaker=speaker,
            is_active=False,
            seen_at=now,
        )
        counts = {
            "returns": 0,
            "utterances": 10,
            "units": [rng.randrange(120, 220) for _ in dialogue_ids],
            "copied_units": 5,
        }
        _insert_columns(
            Authorship,
            **project_column,
            dialogue_id=dialogue_ids,
            user_id=user_ids,
            speaker=speaker,
            state=states,
            **counts,
        )
        paid_user_ids = [user_ids[index] for index in accepted_indexes]
        credit_columns = {
            "user_id": paid_user_ids,
            "team_id": [team_by_user[user] for user in paid_user_ids],
            "day": [days[index] for index in accepted_indexes],
        }
        _insert_columns(
            Credit,
            **project_column,
            dialogue_id=[dialogue_ids[index] for index in accepted_indexes],
            quantity=1,
            kind="dialogue",
            rate=2.5,
            currency="CNY",
            **credit_columns,
        )
    judged_indexes = [index for index, state in enumerate(states) if state != "pending"]
    verdict_reviewer_ids = rng.choices(reviewer_ids, k=len(judged_indexes))
    decisions = [
        {"returned": "return", "discarded": "discard"}.get(states[index], "accept") for index in judged_indexes
    ]
    verdict_columns = {
        "basis": "reading",
        "in_force": True,
        "overturned": False,
        "reasons": "[]",
        "comment": "",
        "notes": "{}",
    }
    _insert_columns(
        Verdict,
        **project_column,
        revision_id=[revision_ids[index] for index in judged_indexes],
        review_round=1,
        reviewer_id=verdict_reviewer_ids,
        decision=decisions,
        created_at=now,
        **verdict_columns,
    )
    _insert_columns(
        AuditEntry,
        **project_column,
        actor_id=verdict_reviewer_ids,
        action="verdict",
        created_at=now,
        subject="#1",
        details="{}",
    )
    pair_counts = Counter(tuple(sorted(pair)) for pair in pairs)
    _insert_columns(
        PairHistory,
        **project_column,
        first_id=[pair[0] for pair in pair_counts],
        second_id=[pair[1] for pair in pair_counts],
        rooms=list(pair_counts.values()),
        last_at=now,
    )
    batch = freeze_batch(
        project=project, actor=None, team_id=team_by_user[annotators[1].pk], sample_size=200, seed=0, tracker=Tracker()
    )
    returned = project.dialogues.filter(state="returned", authorships__user=annotators[0]).first()
    return {
        "sessions": {
            role: create_session_key(user) for role, user in (users_by_role | {"annotator": annotators[0]}).items()
        },
        "token": issue_token(user=users_by_role["admin"], name="benchmark"),
        "ids": {
            "project": project.pk,
            "batch": batch.pk,
            "user": annotators[0].pk,
            "returned": returned.pk,
            "dialogue": dialogue_ids[-1],
            "article": article_ids[-1],
            "room": rooms[-1],
        },
    }


def seed_runs_and_studies(run_directory):
    """Creates the paper's runs for three seeds, all with the results in `run_directory`; an open and a closed study."""
    project = Project.objects.get(name="default")
    admin = get_user_access(project, User.objects.get(username="admin"))
    release = project.releases.get()
    first_run, *other_runs = start_runs(
        release=release, user=admin.user, settings_list=build_paper_table_settings(seeds=[0, 1, 2], preset="small")
    )
    store_run_results(first_run, Path(run_directory), Tracker())
    names = ("record", "tallies", "control_tallies", "tally_columns", "replies_key")
    results = {name: getattr(first_run, name) for name in names}
    for run in other_runs:
        project.runs.filter(pk=run.pk).update(key=f"{first_run.key}-{run.pk}", **results)
    project.jobs.update(state="done", result={"run": first_run.pk, "metrics": first_run.record["metrics"]})
    design = StudyDesign(list(User.objects.filter(username__startswith="reviewer")))
    open_study = create_reply_study(access=admin, runs=project.runs.order_by("id")[:6], design=design)
    closed_study = create_reply_study(access=admin, runs=project.runs.order_by("id")[:6], design=design)
    for item in closed_study.items.all():
        for rater in design.raters[:2]:
            record_rating(study=closed_study, rater=rater, item=item, grade=random.randint(1, 3))
    return {
        "release": release.pk,
        "run": first_run.pk,
        "job": first_run.job_id,
        "study": open_study.pk,
        "closed": closed_study.pk,
    }


def build_search_index():
    start_time = time.perf_counter()
    index_texts(Project.objects.get(name="default"), Tracker())
    size = Posting.objects.aggregate(size=Sum(Length("positions")))["size"]
    return {"seconds": round(time.perf_counter() - start_time, 2), "stored_mb": size // 2**20}


def vacuum_database():
    """Vacuums and analyzes PostgreSQL, as autovacuum would have done in a project that grew over months."""
    if connection.vendor == "postgresql":
        connection.cursor().execute("VACUUM ANALYZE")


def create_admin_session():
    return create_session_key(create_member(Project.objects.get(name="default"), "admin", "admin"))


def create_admin_token():
    return issue_token(user=create_member(Project.objects.get(name="default"), "operator", "admin"), name="benchmark")


def discard_one_dialogue():
    dialogue = Dialogue.objects.filter(state="accepted").earliest("id")
    return Dialogue.objects.filter(pk=dialogue.pk).update(state="discarded")


def delete_article_counts():
    ArticleCounts.objects.all().delete()


def seed_release_and_review_queue(corpus_path, pending_count):
    """Creates a release from the corpus at `corpus_path`, and `pending_count` dialogues that await a verdict."""
    project = Project.objects.get(name="default")
    import_corpus_files(project, {"corpus.jsonl": Path(corpus_path).read_bytes()})
    release = create_release(project=project, options=ReleaseOptions(), tracker=Tracker())
    add_articles(project, [MARATHON])
    deliver_records(project, list(map(build_delivery_record, range(1000, 1000 + pending_count))))
    project.articles.filter(status="accepted").update(used_slot_count=10_000)
    return {
        "token": create_admin_token(),
        "release": release.pk,
        "pending": list(project.dialogues.filter(state="pending").values_list("id", flat=True)),
        "articles": project.articles.count(),
    }


def read_stored_data():
    return {
        "utterances": {
            get_room_socket_path(room): [utterance["text"] for utterance in load_room_state(room).get_utterances()]
            for room in Room.objects.all()
        },
        "verdicts": list(Verdict.objects.values_list("revision__dialogue", "id")),
        "articles": Article.objects.count(),
    }
