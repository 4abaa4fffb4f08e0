import pytest

from annotation.review.deliveries import DeliveryOptions, import_delivery
from corpus.articles.decisions import decide_articles
from corpus.import_undo import undo_import
from corpus.models import Article, Dialogue, Import
from duologue.accounts.credentials import issue_token
from duologue.accounts.models import Team
from duologue.errors import BadInput
from duologue.files.sources import build_memory_source
from duologue.tracker import Tracker
from tests.corpus.test_releases import build_paired_records, create_test_release
from tests.corpus.test_search import search_dialogue_names, update_index
from tests.support.data import ARTICLES, MARATHON, build_delivery_record, build_dialogue_record, encode_json_lines
from tests.support.projects import (
    add_articles,
    add_dialogues,
    create_client,
    create_finished_dialogue,
    create_room,
    deliver_records,
    submit_review,
)
from tests.support.site import run_job_inline


def undo(project, index=-1):
    return undo_import(record=list(project.imports.order_by("id"))[index], actor=None, tracker=Tracker())


def get_kept(result):
    return {(item["kind"], item["reason"]): item["count"] for item in result["kept"]}


def deliver(project, dry_run=False):
    copy = build_delivery_record(0, id="copy")  # in a later transaction than its original
    sources = [build_memory_source("d.jsonl", encode_json_lines([*map(build_delivery_record, range(6)), copy]))]
    options = DeliveryOptions(dry_run=dry_run)
    result = import_delivery(project=project, sources=sources, team_name="North", options=options, tracker=Tracker())
    return [
        (item["id"], item["status"], item["outcome"], sorted(map(str, item["flags"]))) for item in result["dialogues"]
    ]


IMPORTERS = {
    "articles": lambda project, **options: add_articles(project, [*ARTICLES, {"text": "短"}], **options),
    "corpus": lambda project, **options: add_dialogues(project, build_paired_records(range(6)), **options),
    "delivery": deliver,
}


@pytest.mark.parametrize("kind", IMPORTERS)
def test_a_dry_run_predicts_the_result_and_an_undo_restores_it(project, kind):
    predicted = IMPORTERS[kind](project, dry_run=True)
    assert not any(model.objects.exists() for model in (Article, Dialogue, Import, Team))
    assert IMPORTERS[kind](project) == predicted
    result = undo(project)
    assert result["removed_count"] and not result["kept"]
    assert not (Article.objects.exists() or Dialogue.objects.exists())
    assert undo(project)["removed_count"] == 0
    assert IMPORTERS[kind](project) == predicted


@pytest.mark.parametrize("order", [(1, 2), (2, 1)])
@pytest.mark.parametrize("is_in_use", [False, True])
def test_undo_reverts_corrections_in_any_order(project, cast, order, is_in_use):
    add_articles(project, [MARATHON])
    if is_in_use:
        create_finished_dialogue(project, cast.first, cast.second)
    states = project.articles.values_list("label", "published_on", "status", "reason", "topic", "dialogues__topic")
    original_state = states.get()
    add_articles(project, [MARATHON | {"label": "科技", "date": "2020-01-02"}])
    add_articles(project, [MARATHON | {"label": "时政"}])
    assert states.get()[2:4] == ("rejected", "sensitive")
    assert undo(project, order[0])["reverted_count"] == 1
    assert states.get()[0] == {1: "时政", 2: "科技"}[order[0]]
    undo(project, order[1])
    assert states.get() == original_state


def test_undo_keeps_articles_that_are_in_use_or_decided(project, cast):
    add_articles(project, ARTICLES[:3])
    room = create_room(project, cast.first, cast.second)
    decided = project.articles.exclude(pk=room.article_id).first()
    decide_articles(project=project, user=cast.admin, categories={decided.pk: "politics"})
    assert get_kept(undo(project)) == {("articles", "in_use"): 1, ("articles", "decided"): 1}
    assert set(project.articles.values_list("id", flat=True)) == {room.article_id, decided.pk}


def test_undo_keeps_reviewed_dialogues_and_frees_the_slots_of_the_others(project, cast):
    deliver_records(project, [build_delivery_record(1), build_delivery_record(2)])
    submit_review(cast.reviewer, project.dialogues.get(name="d1"))
    assert get_kept(undo(project)) == {("dialogues", "reviewed"): 1, ("articles", "in_use"): 1}
    assert (project.dialogues.get().name, project.articles.get().used_slot_count) == ("d1", 1)


def test_undo_keeps_released_dialogues(project):
    add_dialogues(project, build_paired_records(range(6)))
    create_test_release(project)
    assert get_kept(undo(project)) == {("dialogues", "released"): 6, ("articles", "in_use"): 3}


def test_a_row_of_two_imports_stays_until_both_are_undone(project):
    add_articles(project, ARTICLES[:2])
    add_articles(project, ARTICLES[1:3])
    assert get_kept(undo(project, 0)) == {("articles", "other_import"): 1}
    assert project.articles.count() == 2
    assert undo(project, 1)["removed"]["articles"] == 2


def test_a_duplicate_is_accepted_when_its_original_is_removed(project):
    add_articles(project, [MARATHON])
    assert add_articles(project, [MARATHON | {"text": MARATHON["text"] + "（转载）"}])["rejected"] == {"duplicate": 1}
    undo(project, 0)
    assert project.articles.get().status == "accepted"


def test_search_forgets_removed_dialogues(project):
    add_dialogues(project, [build_dialogue_record(0, MARATHON, ["海豹", "好"])])
    add_dialogues(project, [build_dialogue_record(1, MARATHON, ["企鹅", "好"])])
    update_index(project)
    undo(project)
    add_dialogues(project, [build_dialogue_record(2, MARATHON, ["海象", "好"])])
    for _ in range(2):
        assert [search_dialogue_names(project, word) for word in ("海豹", "企鹅", "海象")] == [["d0"], [], ["d2"]]
        update_index(project)


def test_a_corpus_beside_articles_needs_confirmation(project):
    add_articles(project, ARTICLES)
    with pytest.raises(BadInput, match="holds news articles"):
        add_dialogues(project, build_paired_records(range(2)))
    assert add_dialogues(project, build_paired_records(range(2)), mix=True)["dialogues"] == 2


def test_only_an_admin_of_the_project_undoes_through_the_page_or_the_api(project, cast, client):
    add_articles(project, ARTICLES)
    path = f"{project.pk}/imports/{project.imports.get().pk}/undo/"
    for user in (cast.first, cast.reviewer, cast.outsider):
        headers = {"Authorization": f"Bearer {issue_token(user=user, name='t')}"}
        assert create_client(user).post(f"/p/{path}").status_code in (403, 404)
        assert client.post(f"/api/v1/projects/{path}", headers=headers).status_code in (403, 404)
    assert not project.jobs.exists()
    headers = {"Authorization": f"Bearer {issue_token(user=cast.admin, name='t')}"}
    assert client.post(f"/api/v1/projects/{path}", headers=headers).status_code == 202
    assert run_job_inline(project.jobs.get()).result["removed"]["articles"] == len(ARTICLES)


def test_import_commands(cli, db):
    (cli.directory / "a.jsonl").write_bytes(encode_json_lines(ARTICLES))
    predicted = cli.json("articles", "import", "a.jsonl", "--dry-run")
    assert cli.json("articles", "import", "a.jsonl") == predicted
    (record,) = cli.json("imports", "list")
    assert (record["name"], record["counts"]["read"]) == ("a.jsonl", len(ARTICLES))
    assert cli.json("imports", "undo", str(record["id"]))["removed_count"] == len(ARTICLES)
    assert cli.json("articles", "list") == []
