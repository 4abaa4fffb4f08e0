import csv
import io
import json
import random
from collections import Counter
from datetime import timedelta
from itertools import permutations

import pytest
from django.db.models import Q
from django.utils import timezone

from corpus.dialogues.queries import get_corpus_counts
from corpus.models import ArticleCounts
from corpus.reports import report_cache
from corpus.reports.figures import build_project_report
from duologue.jobs.models import Job
from duologue.text.copy_rate import count_copied_units
from duologue.text.words import get_tokenizer
from duologue.tracker import Tracker
from tests.corpus.test_corpora import NATURALCONV, NATURALCONV_TEXTS
from tests.corpus.test_releases import build_paired_records, create_test_release
from tests.support.data import (
    ARTICLES,
    MARATHON,
    PUBLIC_DATA,
    SAMPLE_DIALOGUES,
    build_dialogue_record,
    generate_news_text,
)
from tests.support.projects import (
    add_articles,
    add_dialogues,
    create_client,
    create_finished_dialogue,
    import_corpus_files,
    submit_review,
)
from tests.support.site import run_job_inline
from tests.text.test_measures import compute_sacrebleu_score

ARTICLE_INDICES = [0, 0, 0, 1, 1]  # the article of each sample dialogue


def get_report(project):
    return build_project_report(project, Tracker())


@pytest.fixture
def corpus(project):
    add_dialogues(
        project,
        [
            build_dialogue_record(number, ARTICLES[article_index], SAMPLE_DIALOGUES[number]["utterances"])
            for number, article_index in enumerate(ARTICLE_INDICES)
        ],
    )
    return project


def test_the_tables_match_sacrebleu_and_direct_counts(corpus):
    tokenize = get_tokenizer("zh")
    actual = get_report(corpus)
    dialogues = [
        [word for utterance in sample["utterances"] for word in tokenize(utterance)] for sample in SAMPLE_DIALOGUES
    ]
    articles = [tokenize(ARTICLES[article_index]["text"]) for article_index in ARTICLE_INDICES]
    pairs = [
        (dialogues[first], dialogues[second])
        for first, second in permutations(range(5), 2)
        if ARTICLE_INDICES[first] == ARTICLE_INDICES[second]
    ]
    for order in (1, 2):
        assert actual["similarity"][f"bleu{order}"] == pytest.approx(
            compute_sacrebleu_score(dialogues, articles, order)
        )
        assert actual["variability"][f"bleu{order}"] == pytest.approx(
            compute_sacrebleu_score(*zip(*pairs, strict=True), order)
        )
    assert actual["similarity"]["length_ratio"] == sum(map(len, dialogues)) / sum(map(len, articles))
    assert actual["variability"]["bleu1_spread"] == 0 and "rjieba" in actual["variability"]["signature"]
    words = sum(map(len, dialogues[3:]))
    characters = sum(len(utterance) for sample in SAMPLE_DIALOGUES[3:] for utterance in sample["utterances"])
    assert list(actual["topics"]["technology"].values()) == [
        1,
        2,
        2,
        40,
        20,
        words / 40,
        characters / 40,
        words / 2,
        characters / 2,
    ]
    assert sum(actual["charts"]["utterance_length"]) == 100 and actual["charts"]["dialogue_length"][20] == 5


def test_topics_and_splits_match_direct_counts_when_articles_are_interleaved(project, cast):
    rng = random.Random(0)
    topics = ["", "体育迷", "b", "B", "a'%s"]
    article_indices = [rng.randrange(30) for _ in range(90)]
    articles = [{"text": generate_news_text("a", number), "topic": topics[number % 5]} for number in range(30)]
    add_dialogues(
        project,
        [
            build_dialogue_record(number, articles[article_indices[number]], [f"第{number}段"] * (1 + number % 4))
            for number in range(90)
        ],
    )
    created_release = create_test_release(project)
    report = get_report(project)
    assert report["grounding"].pop("by_annotator") == report["grounding"].pop("by_team") == []
    assert created_release.report | {"cost": []} == report
    project.dialogues.filter(Q(topic="b") | Q(name__endswith="7")).update(state="discarded")
    actual = get_report(project)
    accepted = project.dialogues.filter(state="accepted")
    topic_counts = [
        (topic, {key: topic_figures[key] for key in get_corpus_counts(project)["total"]})
        for topic, topic_figures in actual["topics"].items()
    ]
    assert topic_counts == sorted(
        get_corpus_counts(project)["topics"].items(), key=lambda item: (-item[1]["dialogues"], item[0])
    )
    for split, figures in actual["splits"].items():
        split_dialogues = accepted.filter(article__assignment__split=split)
        assert figures["topics"] == Counter(dialogue.topic for dialogue in split_dialogues)
        assert figures["pairs"] == sum(dialogue.utterance_count - 1 for dialogue in split_dialogues)
    client = create_client(cast.admin)
    url = f"/p/{project.pk}/"
    assert client.get(url + "report/dialogues/?release=1").context["page"].paginator.count == 90
    add_dialogues(cast.elsewhere, [build_dialogue_record(0)])
    assert client.get(url + "dialogues/").context["topics"] == sorted(
        {dialogue.topic for dialogue in project.dialogues.all()} - {""}
    )


def test_an_unavailable_figure_is_reported_with_its_reason(project, cast):
    empty_report = get_report(project)
    assert (
        empty_report["similarity"]["bleu1"],
        empty_report["variability"],
        empty_report["total"]["words_per_utterance"],
    ) == (None, None, None)
    assert set(empty_report["not_available"].values()) == {"There is no accepted dialogue yet."}
    add_dialogues(project, [build_dialogue_record(0), build_dialogue_record(1) | {"utterances": []}])
    page = create_client(cast.admin).get(f"/p/{project.pk}/report/").text
    assert "not available" in page and "No article has two dialogues yet." in page


def test_a_report_is_never_stale_and_counts_only_what_changed(project, cast):
    import_corpus_files(project, NATURALCONV)
    assert get_report(project)["not_available"]["similarity"] == "No dialogue's article has its text."
    import_corpus_files(project, NATURALCONV_TEXTS)
    assert (get_report(project)["similarity"]["dialogues"], get_report(project)["similarity"]["left_out"]) == (2, 1)
    assert get_report(project)["splits"]["train"] == {"dialogues": 2, "pairs": 4, "topics": {"sports": 2}}
    add_articles(project, [MARATHON])
    dialogue = create_finished_dialogue(project, cast.first, cast.second)
    cached_row_count = ArticleCounts.objects.count()
    assert get_report(project)["total"]["dialogues"] == 3
    submit_review(cast.reviewer, dialogue)
    cached = get_report(project)
    assert (cached["total"]["dialogues"], ArticleCounts.objects.count()) == (4, cached_row_count + 1)
    ArticleCounts.objects.all().delete()
    assert get_report(project) == cached


def test_a_release_keeps_its_report_and_many_uncached_dialogues_enqueue_a_job(corpus, cast):
    client = create_client(cast.admin)
    url = f"/p/{corpus.pk}/report/?format=json"
    create_test_release(corpus)
    add_dialogues(corpus, build_paired_records(range(400)))
    assert [client.get(url).status_code for _ in range(2)] == [202, 202]
    run_job_inline(corpus.jobs.get())
    assert [client.get(url + query_suffix).json()["total"]["dialogues"] for query_suffix in ("", "&release=1")] == [
        405,
        5,
    ]


def test_exports_escape_names_and_mark_quoted_figures(corpus, cast):
    corpus.name = r"=1+1 | *a* 50% \x_&"
    corpus.save()
    add_dialogues(cast.elsewhere, [build_dialogue_record(1)])
    client = create_client(cast.admin)
    url = f"/p/{corpus.pk}/report/compare/?paper&with={cast.elsewhere.pk}&format="
    rows = list(csv.reader(io.StringIO(client.get(url + "csv").text)))
    assert rows[2][0] == "'" + corpus.name and ["NaturalConv (quoted)", "16.17", "6.13", "", ""] in rows
    assert r"| =1+1 \| \*a\* 50% \\x\_\& |" in client.get(url + "markdown").text
    assert r"=1+1 \textbar{} {*}a{*} 50\% \textbackslash{}x\_\& &" in client.get(url + "latex").text
    assert list(client.get(url + "json").json()["projects"]) == [corpus.name]
    cast.elsewhere.memberships.create(user=cast.admin, is_admin=True)
    assert list(client.get(url + "json").json()["projects"]) == [corpus.name, "elsewhere"]


def test_chart_bars_link_to_their_dialogues(corpus, cast):
    copied_record = build_dialogue_record(7, ARTICLES[2], [ARTICLES[2]["text"][:50], "是吗"])
    add_dialogues(
        corpus, [copied_record, build_dialogue_record(8, ARTICLES[1], SAMPLE_DIALOGUES[4]["utterances"][:18])]
    )
    client = create_client(cast.admin)

    def get_ranked_names(url):
        return [row["dialogue"].name for row in client.get(url).context["rows"]]

    context = client.get(f"/p/{corpus.pk}/report/").context
    assert get_ranked_names(context["behind"] + "by=copied")[0] == "d7" and get_ranked_names(
        context["behind"] + "by=alike"
    )[:2] == ["d4", "d8"]
    bars = [bar for chart in context["charts"] for bar in chart["rows"] if bar.get("url") and bar["value"]]
    assert len(bars) > 5 and all(len(get_ranked_names(bar["url"])) == bar["value"] for bar in bars)


def test_the_dialogue_list_filters_and_hides_authorship_from_reviewers(corpus, cast):
    add_articles(corpus, [MARATHON])
    room_dialogue = create_finished_dialogue(corpus, cast.first, cast.second)

    def list_names(user, **query):
        return [
            dialogue.name for dialogue in create_client(user).get(f"/p/{corpus.pk}/dialogues/", query).context["page"]
        ]

    assert (
        list_names(cast.admin, annotator=cast.first.pk)
        == list_names(cast.admin, state="pending", search="桂花糕")
        == [room_dialogue.name]
    )
    assert list_names(cast.reviewer, annotator=cast.first.pk) == list_names(cast.admin, until="2020-01-01") == []
    assert list_names(cast.reviewer, topic="technology", since="2020-01-01") == ["d4", "d3"]
    submit_review(cast.reviewer, room_dialogue, "return", reasons=["unnatural"], comment="第三句太生硬")
    page = create_client(cast.admin).get(f"/p/{corpus.pk}/dialogues/", {"annotator": cast.first.pk}).text
    assert "Unnatural 第三句太生硬" in page and f'value="{cast.first.pk}" selected>{cast.first}<' in page


@pytest.mark.public_data
@pytest.mark.slow
def test_reference_values_on_public_corpora(cli, db):
    names = ["kdconv", "cmu-dog.zip", "duconv"]
    for name in names:
        cli.json("corpus", "import", PUBLIC_DATA / name, "--project", name)
    kdconv, cmu, duconv = cli.json("corpus", "report", *(f"--project={name}" for name in names))["projects"].values()

    def get_bleu_scores(section):
        return section["bleu1"], section["bleu2"]

    assert get_bleu_scores(kdconv["similarity"]) == pytest.approx((36.00, 27.51), abs=0.01)
    assert get_bleu_scores(cmu["similarity"]) == pytest.approx((13.05, 6.35), abs=0.02)
    assert get_bleu_scores(duconv["similarity"]) == pytest.approx((23.76, 14.95), abs=0.1)
    assert (
        get_bleu_scores(cmu["variability"]) == pytest.approx((32.3, 14.3), abs=1)
        and 1.5 < cmu["variability"]["bleu1_spread"] < 3
    )
    assert kdconv["variability"] is None and kdconv["topics"]["film"]["dialogues"] == 300
    assert kdconv["similarity"]["copy_rate"] == pytest.approx(36.8, abs=0.1)  # 42 if each digit were a unit
    table_1 = json.loads((PUBLIC_DATA / "rule-cases.jsonl").read_bytes().splitlines()[0])
    units, copied = count_copied_units(
        [(table_1["article"]["text"], [utterance["text"] for utterance in table_1["utterances"]])]
    )
    assert 100 * copied.sum() / units.sum() == pytest.approx(3, abs=0.5)


def test_a_very_large_corpus_serves_the_cached_report_until_it_expires(cast, monkeypatch):
    add_dialogues(cast.project, map(build_dialogue_record, range(6)))
    client = create_client(cast.admin)
    url = f"/p/{cast.project.pk}/report/"
    expected = client.get(url, {"format": "json"}).json(), client.get(f"{url}dialogues/").context["rows"]
    monkeypatch.setattr(report_cache, "MAX_SUMMED_PER_REQUEST", 3)

    def run_count_job(seconds_ago):
        run_job_inline(Job.objects.get(state="queued"))
        Job.objects.update(finished_at=timezone.now() - timedelta(seconds=seconds_ago))

    assert client.get(url).status_code == 202
    run_count_job(0)
    cached_report = client.get(url, {"format": "json"}).json()
    assert (
        cached_report.pop("counted_at") and (cached_report, client.get(f"{url}dialogues/").context["rows"]) == expected
    )
    assert not Job.objects.filter(state="queued").exists()
    cast.project.dialogues.filter(name="d0").update(state="discarded")
    Job.objects.update(finished_at=timezone.now() - timedelta(seconds=40))
    assert "As counted at" in client.get(url).text
    run_count_job(400)
    assert client.get(url).status_code == 202
    run_count_job(0)
    assert client.get(url, {"format": "json"}).json()["total"]["dialogues"] == 5 and Job.objects.count() == 2
