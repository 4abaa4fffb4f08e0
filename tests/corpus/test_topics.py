import json
import tomllib

import pytest
from django.urls import reverse

from annotation.forms import ReservationForm
from corpus.articles.decisions import decide_articles
from corpus.articles.settings import export_article_settings, get_default_article_settings
from corpus.models import ArticleSettings
from duologue.accounts.credentials import issue_token
from duologue.accounts.models import AuditEntry, Project
from duologue.errors import BadInput
from duologue.files.storage import extract_stored_directory
from duologue.site.project_settings import services
from duologue.tracker import Tracker
from tests.corpus.test_filter import build_unlabelled_rows, import_and_get_outcomes
from tests.corpus.test_releases import create_test_release
from tests.site.test_stale_forms import finish_job
from tests.support.data import MARATHON, encode_json_lines, generate_labelled_news
from tests.support.documents import generate_english_text
from tests.support.forms import RenderedForm
from tests.support.projects import (
    add_articles,
    create_client,
    create_finished_dialogue,
    import_corpus_files,
    submit_review,
)
from tests.support.site import run_job_inline

RETURNS = {"name": "returns", "en": "Returns & refunds", "zh": "退换货"}
RELIGION = {"name": "religion", "en": "Religion", "zh": "宗教"}


def apply_settings(project, *, dry_run=False, **values):
    arguments = {"document": {"articles": values}, "actor": None, "tracker": Tracker(), "dry_run": dry_run}
    changes = services.apply_settings(project=project, **arguments)
    return sorted({key.split(".")[1] for key in changes})


def get_outcomes(project):
    return [article.reason or article.topic for article in project.articles.order_by("id")]


def test_new_topics_refilter_the_stored_articles_and_are_audited(project):
    add_articles(project, generate_labelled_news(1, ["财经", "退换货", "宗教", "体育", "犯罪"]))
    before = ["sensitive", "unknown_label", "unknown_label", "sports", "sensitive"]
    assert get_outcomes(project) == before and project.articles.earliest("id").topic == "economics"
    values = {"topics": ["finance", RETURNS], "sensitive": ["politics", RELIGION]}
    trial = apply_settings(project, dry_run=True, **values)
    assert get_outcomes(project) == before and not AuditEntry.objects.filter(subject="ArticleSettings").exists()
    assert apply_settings(project, **values) == trial == ["sensitive", "topics"]
    assert get_outcomes(project) == ["finance", "returns", "sensitive", "off_topic", "off_topic"]
    assert AuditEntry.objects.get(subject="ArticleSettings").details["topics"]["to"] == ["finance", "returns"]
    assert apply_settings(project, **values) == []


def test_decided_articles_follow_what_is_collected_and_sensitive(project, cast):
    add_articles(project, build_unlabelled_rows("a", "b"))
    first_id, second_id = project.articles.order_by("id").values_list("id", flat=True)
    decide_articles(project=project, user=cast.admin, categories={first_id: "economics", second_id: "sports"})
    apply_settings(project, topics=["finance"], sensitive=["sports"])
    assert get_outcomes(project) == ["finance", "sensitive"]
    apply_settings(project, topics=["sports"], sensitive=[])
    assert get_outcomes(project) == ["off_topic", "sports"]
    with pytest.raises(BadInput, match="no category “returns”"):
        decide_articles(project=project, user=cast.admin, categories={first_id: "returns"})


def test_the_classifier_needs_and_guesses_the_projects_own_categories(project):
    apply_settings(project, topics=["finance", RETURNS], sensitive=[RELIGION])
    add_articles(project, generate_labelled_news(8, ["财经", "退换货"]), training_only=True)
    assert import_and_get_outcomes(project, build_unlabelled_rows("财经")) == ["no_label"]
    add_articles(project, generate_labelled_news(8, ["宗教"]), training_only=True)
    rows = build_unlabelled_rows("财经", "退换货", "宗教", start=200)
    assert import_and_get_outcomes(project, rows) == ["finance", "returns", "sensitive"]


def test_keywords_hold_only_for_sensitive_categories(project):
    add_articles(project, [MARATHON | {"text": MARATHON["text"] + "警方已立案，嫌疑人因持刀行凶被逮捕。"}])
    assert get_outcomes(project) == ["reads_sensitive"]
    apply_settings(project, sensitive=["politics", "disaster"])
    assert get_outcomes(project) == ["sports"]


def test_english_news_fits_the_defaults_of_an_english_project(project, cli):
    (cli.directory / "a.jsonl").write_bytes(
        encode_json_lines([{"label": "Sport", "text": generate_english_text(0, 90)}])
    )
    ArticleSettings.get_for_project(project)  # as a visit to the Articles page does
    assert cli.json("articles", "import", "a.jsonl", "--project", "main", "--language", "en", "--dry-run")["accepted"]
    assert export_article_settings(project) == get_default_article_settings("zh")
    assert cli.json("articles", "import", "a.jsonl", "--project", "new", "--language", "en")["accepted"] == 1
    assert export_article_settings(Project.objects.get(name="new")) == get_default_article_settings("en")


def test_an_export_applies_to_another_project(project, cast):
    values = tomllib.loads("""
        topics = ["finance", {name = "returns", en = "Returns & refunds", zh = "退换货"}]
        max_length = 3000
        earliest = 2024-01-31
        guess_confidence = 1
        block_list = ["博彩"]
        aliases = {"After Sales" = "returns", money = "finance"}
        quotas = {returns = 40}
    """)
    assert set(apply_settings(project, **values)) == {*values, "sensitive"}
    exported = json.loads(json.dumps(export_article_settings(project)))
    assert exported == get_default_article_settings("zh") | values | {
        "sensitive": ["politics", "crime", "abuse", "disaster"],
        "earliest": "2024-01-31",
        "aliases": {"aftersales": "returns", "money": "finance"},
    }
    apply_settings(cast.elsewhere, **exported)
    assert export_article_settings(cast.elsewhere) == exported
    assert apply_settings(project, earliest="", quotas={}) == ["earliest", "quotas"]


def test_invalid_settings_name_their_key_and_change_nothing(project):
    for values, message in [
        ({"topic": []}, ".*topic\\. .*topics"),
        ({"topics": []}, "topics: Choose at least one"),
        ({"topics": "sports"}, "topics: Expected"),
        ({"topics": ["sport"]}, "topics: .* “sports”"),
        ({"topics": [{"name": "Big Name"}]}, "topics: .*lower-case"),
        ({"topics": [{"name": "unsuitable"}]}, "topics: .*reserved"),
        ({"topics": [{"name": "a", "fr": "b"}]}, "topics: .*“fr”"),
        ({"topics": [{"name": "a", "en": 1}]}, "topics: A label"),
        ({"topics": ["finance"], "sensitive": ["economics"]}, "sensitive: .*both"),
        ({"min_length": 2000}, "min_length: .*exceeds"),
        ({"max_length": -1}, "max_length: "),
        ({"max_length": 1500.5}, "max_length: Expected"),
        ({"dialogues_per_article": True}, "dialogues_per_article: Expected"),
        ({"guess_confidence": float("nan")}, "guess_confidence: Expected"),
        ({"duplicate_overlap": 0.1}, "duplicate_overlap: .*0.5"),
        ({"latest": "2024-02-30"}, "latest: "),
        ({"block_list": ["a\0"]}, "block_list: Expected"),
        ({"aliases": {"a": "sprts"}}, "aliases: .*“sports”"),
        ({"quotas": {"politics": 1}}, "quotas: “politics”"),
        ({"quotas": {"sports": -1}}, "quotas: A quota"),
    ]:
        with pytest.raises(BadInput, match=f"^(articles.)?{message}"):
            apply_settings(project, **{"dialogues_per_article": 5} | values)
    assert export_article_settings(project) == get_default_article_settings("zh")


def test_the_filter_page_adds_moves_and_deletes_own_topics(project, cast):
    add_articles(project, generate_labelled_news(1, ["财经", "退换货", "宗教"]))
    client = create_client(cast.admin)

    def open_form(query=""):
        return RenderedForm(client.get(reverse("corpus:filter", args=[project.pk]) + query), "own_topics")

    def apply_form(form, **edits):
        finish_job(project, RenderedForm(finish_job(project, form.submit(**edits)), "/apply/").submit())

    assert "cannot be both" in open_form().submit(topics=["finance"]).text
    assert "lower-case" in open_form().submit(own_topics="Returns | a | b").text
    lines = "returns | Returns & refunds | 退换货\r\nreligion｜Religion｜宗教"
    finish_job(project, open_form().submit(own_topics=lines, topics=["finance"], sensitive=["politics"]))
    form = open_form(f"?tried={project.jobs.latest('id').pk}")
    assert sorted(form.values["topics"]) == ["finance", "religion", "returns"]
    apply_form(form, topics=["finance", "returns"], sensitive=["religion"])
    assert get_outcomes(project) == ["finance", "returns", "sensitive"]
    apply_form(open_form(), min_length=100)
    assert export_article_settings(project)["topics"] == ["finance", RETURNS]
    apply_form(open_form(), own_topics="")
    assert get_outcomes(project) == ["finance", "unknown_label", "unknown_label"]


def test_the_api_reads_tries_and_changes_the_settings(project, cast, client):
    add_articles(project, generate_labelled_news(1, ["退换货"]))
    url = reverse("api:filter-list", args=[project.pk])
    headers = {"Authorization": f"Bearer {issue_token(user=cast.admin, name='test')}"}
    response = client.post(url, {"settings": {"topcs": []}}, "application/json", headers=headers)
    assert response.status_code == 400 and "topcs" in response.text
    for dry_run, expected_outcome in [(True, "unknown_label"), (False, "returns")]:
        client.post(url, {"settings": {"topics": [RETURNS]}, "dry_run": dry_run}, "application/json", headers=headers)
        run_job_inline(project.jobs.latest("id"))
        assert project.jobs.latest("id").result["accepted"] == 1 and get_outcomes(project) == [expected_outcome]
    assert client.get(url, headers=headers).json()["topics"] == [RETURNS]


def test_an_own_topic_has_its_label_on_pages_and_in_releases(project, cast):
    apply_settings(project, topics=[RETURNS], quotas={"returns": 1})
    add_articles(project, [MARATHON | {"topic": "退换货"}])
    submit_review(cast.reviewer, create_finished_dialogue(project, cast.first, cast.second))
    client = create_client(cast.admin)
    for page in ["", "articles/", "dialogues/", "report/?group_by=topic"]:
        assert "Returns &amp; refunds" in client.get(f"/p/{project.pk}/{page}", follow=True).text, page
    assert ("returns", "Returns & refunds") in ReservationForm(None, project=project).fields["topic"].choices
    assert "退换货" in client.get(f"/p/{project.pk}/report/", headers={"Accept-Language": "zh-CN"}).text
    with extract_stored_directory(create_test_release(project, formats=["naturalconv"]).key) as directory:
        assert json.loads((directory / "naturalconv/document_url_release.json").read_bytes())[0]["topic"] == "退换货"
        import_corpus_files(cast.elsewhere, {path.name: path.read_bytes() for path in directory.glob("*.json*")})
    assert "Returns &amp; refunds" in create_client(cast.outsider).get(f"/p/{cast.elsewhere.pk}/report/").text
