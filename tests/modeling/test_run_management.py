import json
from datetime import timedelta

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.utils import timezone, translation

from duologue.errors import BadInput
from modeling.engine.messages import Message
from modeling.leaderboard.boards import build_leaderboards
from modeling.models import Rating
from modeling.runs.chat import get_chat_history, send_chat_message
from modeling.runs.errors import translate_engine_error
from modeling.runs.starting import build_paper_table_settings, start_runs
from modeling.runs.uploads import export_test_contexts, upload_replies
from modeling.studies import rating
from modeling.studies.creating import create_reply_study
from modeling.studies.drafts import StudyDesign
from tests.corpus.test_releases import create_test_release
from tests.modeling.test_studies import rate_all_items
from tests.support.data import encode_json_lines
from tests.support.projects import add_dialogues, create_client, get_user_access
from tests.support.releases import build_distinct_dialogues
from tests.support.runs import create_finished_run, make_prefix_replier


@pytest.fixture
def release(cast):
    add_dialogues(cast.project, build_distinct_dialogues(12))
    return create_test_release(cast.project, held_out_percent=25)


def add_run(cast, release, model="bm25", **options):
    return create_finished_run(release, cast.admin, make_prefix_replier(4), model, **options)


def create_study(cast, run, raters, raters_per_item):
    design = StudyDesign(raters=raters, items_per_source=2, raters_per_item=raters_per_item, seed=0)
    return create_reply_study(access=get_user_access(cast.project, cast.admin), runs=[run], design=design)


def get_rows(release):
    return [row for board in build_leaderboards(release) for row in board["rows"] if not row["is_control"]]


def test_a_repeated_run_without_bertscore_keeps_the_rows_bertscore_and_grades(cast, release):
    with_bertscore = add_run(cast, release)
    with_bertscore.record["bertscore_signature"] = "bert"
    with_bertscore.save()
    rated = add_run(cast, release)
    rate_all_items(create_study(cast, rated, [cast.first], 1), cast.first, lambda item: 3)
    add_run(cast, release)
    assert [(row["runs"], row["manual"]) for row in get_rows(release)] == [([with_bertscore.pk], 3)]


def test_uploads_get_distinct_names_and_rows(cast, release):
    contexts = map(json.loads, export_test_contexts(release).splitlines())
    content = encode_json_lines({"id": context["id"], "reply": "好"} for context in contexts)
    runs = [
        upload_replies(
            release=release,
            user=cast.admin,
            system="mine",
            file=SimpleUploadedFile("a.jsonl", content),
            bertscore=False,
        )
        for _time in range(2)
    ]
    assert [run.system for run in runs] == ["mine", "mine (2)"]


def test_an_archived_run_leaves_the_leaderboard_until_it_is_restored(cast, release):
    run = add_run(cast, release)
    client = create_client(cast.admin)
    url = f"/p/{cast.project.pk}/runs/"
    client.post(f"{url}{run.pk}/archive/", {"archived": "yes"})
    assert (get_rows(release), list(client.get(url).context["page"])) == ([], [])
    assert list(client.get(f"{url}?archived=yes").context["page"]) == [run]
    client.post(f"{url}{run.pk}/archive/")
    assert len(get_rows(release)) == 1


def test_runs_have_distinct_titles_a_live_state_and_can_be_cancelled_together(cast, release):
    runs = start_runs(
        release=release, user=cast.admin, settings_list=build_paper_table_settings(seeds=[0], preset="tiny")
    )
    client = create_client(cast.admin)
    url = f"/p/{cast.project.pk}/"
    assert len({job.title for job in client.get(f"{url}jobs/").context["page"]}) == len(runs) == 9
    cast.project.jobs.filter(pk=runs[0].job_id).update(state="running")
    assert 'id="state" class="tag running" hx-swap-oob' in client.get(f"{url}jobs/{runs[0].job_id}/progress/").text
    assert "Cancel all 9" in client.get(f"{url}runs/").text
    client.post(f"{url}runs/cancel/")
    assert set(cast.project.jobs.values_list("state", "cancel_requested")) == {("cancelled", False), ("running", True)}


def test_a_second_chat_message_joins_an_unanswered_one(cast, release):
    arguments = {"run": add_run(cast, release), "user": cast.admin, "article": cast.project.articles.first()}
    first_job = send_chat_message(**arguments, previous_job=None, text="你好")
    assert get_chat_history(send_chat_message(**arguments, previous_job=first_job, text="在吗")) == ["你好\n在吗"]


def test_a_study_reports_a_suspended_rater(cast, release):
    study = create_study(cast, add_run(cast, release), [cast.first, cast.second], 2)
    cast.second.memberships.update(suspended=True)
    page = create_client(cast.admin).get(f"/p/{cast.project.pk}/studies/{study.pk}/")
    assert "cannot rate: second" in page.text and page.context["stuck"] == 2


def test_an_expired_reservation_cannot_add_a_surplus_grade(cast, release):
    study = create_study(cast, add_run(cast, release), [cast.first, cast.second], 1)
    item = rating.reserve_next_item(study, cast.first)
    Rating.objects.update(changed_at=timezone.now() - timedelta(hours=1))
    assert rating.reserve_next_item(study, cast.second) == item
    for grade in (1, 3):  # a correction is allowed
        rating.record_rating(study=study, rater=cast.second, item=item, grade=grade)
    with pytest.raises(BadInput, match="in the meantime"):
        rating.record_rating(study=study, rater=cast.first, item=item, grade=2)
    assert list(rating.get_graded_ratings(study).values_list("grade", flat=True)) == [3]


@pytest.mark.parametrize("message", Message)
def test_engine_errors_are_translated_with_their_values(message):
    class Values(dict):
        def __missing__(self, name):
            return f"<{name}>"

    with translation.override("zh-hans"):
        translated = translate_engine_error(message % Values())
        assert translated == translation.gettext(message.value) % Values() != message % Values()
