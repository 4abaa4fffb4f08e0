"""Unusable work is excluded from rooms, queues, reports, releases, studies and run pages. Its credits are kept."""

import pytest
from django.db import IntegrityError, transaction
from django.db.models import Sum

from annotation.models import Credit
from annotation.review.queue import claim_next_dialogue
from annotation.rework import editing
from annotation.rework.reopening import reopen_verdict
from corpus import jobs
from corpus.articles.decisions import decide_articles
from corpus.dialogues.queries import get_corpus_counts
from corpus.dialogues.withdrawal import withdraw_article
from corpus.reports.figures import build_project_report
from duologue.errors import BadInput
from duologue.site.removal import remove_person
from duologue.tracker import Tracker
from modeling.studies import rating
from modeling.studies.creating import create_dialogue_study, create_reply_study
from modeling.studies.drafts import StudyDesign
from modeling.studies.results import iter_rating_rows
from tests.corpus.test_releases import create_test_release
from tests.support.data import MARATHON, MARATHON_UTTERANCES, build_dialogue_record
from tests.support.projects import (
    add_articles,
    add_dialogues,
    create_client,
    create_finished_dialogue,
    create_member,
    create_room,
    get_user_access,
    import_corpus_files,
    send_room_command,
    submit_review,
)
from tests.support.releases import build_distinct_dialogues
from tests.support.runs import create_finished_run, make_prefix_replier
from tests.support.site import enqueue_and_run


@pytest.fixture
def admin_access(cast):
    return get_user_access(cast.project, cast.admin)


@pytest.fixture
def accepted_dialogue(project, cast):
    add_articles(project, [MARATHON])
    dialogue = create_finished_dialogue(
        project, cast.first, cast.second, [*MARATHON_UTTERANCES, "我的电话是13800138000。", "好的，记下了。"]
    )
    submit_review(cast.reviewer, dialogue)
    return dialogue


def open_another_room(project):
    count = project.memberships.count()
    return create_room(
        project, *(create_member(project, f"annotator{count + index}", "annotator") for index in range(2))
    )


def set_article_category(cast, article, category):
    decide_articles(project=cast.project, user=cast.admin, categories={article.pk: category})


def apply_block_list(project, terms):
    return enqueue_and_run(jobs.APPLY_FILTER, project, changes={"block_list": terms}).result


def count_usable_dialogues(project):
    count = get_corpus_counts(project)["total"]["dialogues"]
    if count:
        assert build_project_report(project, Tracker())["total"]["dialogues"] == count
        assert create_test_release(project).report["total"]["dialogues"] == count
    else:
        with pytest.raises(BadInput, match="no accepted dialogue"):
            create_test_release(project)
    return count


def read_release_files(project, directory):
    create_test_release(project, output_directory=directory)
    return {path.name: path.read_bytes() for path in directory.iterdir() if path.is_file()}


@pytest.mark.parametrize("cause", ["block", "politics", "unsuitable", "report", "withdraw"])
def test_an_article_is_excluded_and_restored_with_its_dialogues(project, cast, admin_access, accepted_dialogue, cause):
    article = accepted_dialogue.article
    pending = create_finished_dialogue(project, cast.third, create_member(project, "fourth", "annotator"))
    room = open_another_room(project)
    match cause:
        case "block":
            apply_block_list(project, "青岚湖")
        case "report":
            send_room_command(room, "A", "report", text="不合适")
        case "withdraw":
            withdraw_article(access=admin_access, article=article)
        case _:
            set_article_category(cast, article, cause)
    assert project.rooms.get(pk=room.pk).phase == "abandoned" and open_another_room(project) is None
    assert count_usable_dialogues(project) == 0 and claim_next_dialogue(get_user_access(project, cast.reviewer)) is None
    assert Credit.objects.aggregate(total=Sum("quantity"))["total"] == 2

    if cause == "block":
        apply_block_list(project, "")
    else:
        set_article_category(cast, article, "sports")
    assert (
        count_usable_dialogues(project) == 1
        and claim_next_dialogue(get_user_access(project, cast.reviewer)) == pending.pk
    )
    assert Credit.objects.count() == 2 and project.articles.get().used_slot_count == 2 and open_another_room(project)


def test_filter_preview_counts_what_a_blocked_term_excludes_without_applying_it(project, cast, accepted_dialogue):
    room = open_another_room(project)
    job = enqueue_and_run(jobs.PREVIEW_FILTER, project, changes={"block_list": "青岚湖"})
    assert job.result["out_of_use"] == {"articles": 1, "dialogues": 1, "rooms": 1}
    page = create_client(cast.admin).get(f"/p/{project.pk}/jobs/{job.pk}/").text
    assert "Rooms closed: 1." in page and MARATHON["title"][:10] in page
    assert project.rooms.get(pk=room.pk).phase == "open" and count_usable_dialogues(project) == 1


def test_an_admin_decision_overrides_existing_blocked_terms_but_not_later_ones(project, cast, accepted_dialogue):
    apply_block_list(project, "青岚湖")
    set_article_category(cast, accepted_dialogue.article, "sports")
    assert apply_block_list(project, "青岚湖\n别的词")["moves"] == [] and count_usable_dialogues(project) == 1
    assert apply_block_list(project, "青岚湖\n马拉松")["out_of_use"]["dialogues"] == 1
    assert count_usable_dialogues(project) == 0


def test_a_dialogue_on_a_rejected_article_is_not_reworked(project, cast):
    add_articles(project, [MARATHON])
    dialogue = create_finished_dialogue(project, cast.first, cast.second)
    submit_review(cast.reviewer, dialogue, "return")
    room = editing.reopen_room(dialogue=dialogue, user=cast.first)
    set_article_category(cast, dialogue.article, "politics")
    assert project.rooms.get(pk=room.pk).phase == "abandoned"
    with pytest.raises(BadInput, match="held or rejected"):
        editing.reopen_room(dialogue=dialogue, user=cast.first)
    page = create_client(cast.first).get(f"/p/{project.pk}/dialogues/{dialogue.pk}/rework/", follow=True).text
    assert "held or rejected" in page and "Rework it" not in page


def test_a_verdict_or_rejection_does_not_undo_a_withdrawal(project, cast, admin_access, accepted_dialogue):
    for _repeat in range(2):
        withdraw_article(access=admin_access, article=accepted_dialogue.article)
    with pytest.raises(BadInput):
        reopen_verdict(access=admin_access, dialogue=accepted_dialogue)
    with pytest.raises(IntegrityError), transaction.atomic():
        project.dialogues.update(state="accepted")
    set_article_category(cast, accepted_dialogue.article, "politics")
    assert (
        project.articles.get().reason == "withdrawn" and project.dialogues.get().state_before_withdrawal == "accepted"
    )


def test_a_removed_authors_dialogue_stays_withdrawn_when_the_article_is_restored(
    project, cast, admin_access, accepted_dialogue
):
    withdraw_article(access=admin_access, article=accepted_dialogue.article)
    remove_person(access=admin_access, person=cast.first, withdraw=True)
    set_article_category(cast, accepted_dialogue.article, "sports")
    assert project.dialogues.get().state == "withdrawn"


@pytest.mark.parametrize("is_imported_first", [False, True])
def test_importing_a_release_does_not_restore_its_withdrawn_dialogues(
    project, cast, admin_access, accepted_dialogue, tmp_path, is_imported_first
):
    files = read_release_files(project, tmp_path / "release")
    assert b"***" in b"".join(files.values())
    if is_imported_first:
        assert import_corpus_files(project, files, mix=True)["dialogues"] == 1
    remove_person(access=admin_access, person=cast.first, withdraw=True)
    result = import_corpus_files(project, files, mix=True)
    assert (result["dialogues"], result["out_of_use"], count_usable_dialogues(project)) == (0, 1, 0)
    assert (
        add_dialogues(project, [build_dialogue_record(1) | {"id": accepted_dialogue.name}], mix=True)["dialogues"] == 1
    )


def test_an_imported_article_is_withdrawn_and_restored_from_its_page(project, cast):
    add_dialogues(project, [build_dialogue_record(0, MARATHON)])
    article = project.articles.get()
    client = create_client(cast.admin)
    url = f"/p/{project.pk}/articles/{article.pk}/withdraw/"
    client.post(url)
    assert add_dialogues(project, [build_dialogue_record(1, MARATHON)])["out_of_use"] == 1
    assert count_usable_dialogues(project) == 0
    assert "Restore with its dialogues" in client.get(f"/p/{project.pk}/articles/{article.pk}/").text
    for _repeat in range(2):
        client.post(url, {"restore": ""})
    assert count_usable_dialogues(project) == 1


def test_withdrawn_dialogues_are_excluded_from_open_studies_run_pages_and_chat(project, cast, admin_access):
    add_dialogues(project, build_distinct_dialogues(20))
    run = create_finished_run(create_test_release(project), cast.admin, make_prefix_replier(5), "gru")
    design = StudyDesign([cast.second, cast.third])
    open_study, closed_study = (
        create_reply_study(access=admin_access, runs=[run], design=design) for _index in range(2)
    )
    dialogue_study = create_dialogue_study(access=admin_access, projects=[project], design=design)
    rating.record_rating(study=closed_study, rater=cast.second, item=closed_study.items.first(), grade=2)
    rating.close_study(closed_study)
    article = project.articles.get(assignment__split="test")
    client = create_client(cast.admin)
    text = article.dialogues.get().revision.utterances[1]["text"]
    replies_url = f"/p/{project.pk}/replies/"
    chat_url = f"/p/{project.pk}/runs/{run.pk}/chat/"
    assert text in client.get(replies_url).text and client.get(chat_url).status_code == 200

    withdraw_article(access=admin_access, article=article)
    assert (
        rating.reserve_next_item(open_study, cast.third) is None
        and rating.get_available_items(dialogue_study, cast.third).count() == 19
    )
    assert [(row[4], row[6]) for row in iter_rating_rows(closed_study)][1:] == [(2, "")]
    assert text not in client.get(replies_url).text
    assert [client.get(url).status_code for url in (chat_url, f"{chat_url}?article={article.pk}")] == [400, 404]


def test_a_reported_articles_items_are_hidden_until_it_is_accepted_and_keep_their_ratings(
    project, cast, admin_access, accepted_dialogue
):
    study = create_dialogue_study(access=admin_access, projects=[project], design=StudyDesign([cast.admin, cast.third]))
    rating.record_rating(study=study, rater=cast.admin, item=study.items.get(), grade=3)
    send_room_command(open_another_room(project), "A", "report", text="不合适")
    assert rating.reserve_next_item(study, cast.third) is None
    set_article_category(cast, accepted_dialogue.article, "sports")
    assert rating.reserve_next_item(study, cast.third) and rating.get_study_progress(study) == {"done": 1, "total": 2}
