import itertools
import random

import pytest

from corpus import jobs
from corpus.articles.decisions import decide_articles
from corpus.articles.filtering import ArticleFilter
from corpus.articles.queries import suggest_articles_to_label
from corpus.articles.training import count_training_examples
from corpus.models import Article, ArticleSettings
from duologue.errors import BadInput
from duologue.text.minhash import compute_fingerprints, compute_jaccard_similarity, hash_shingles
from tests.support.data import (
    ARTICLES,
    LABELS,
    MARATHON,
    PUBLIC_DATA,
    encode_json_lines,
    generate_labelled_news,
    generate_news_text,
)
from tests.support.projects import add_articles, create_client, create_room, import_files
from tests.support.servers import wait_until
from tests.support.site import enqueue_and_run


def import_and_get_outcomes(project, rows):
    add_articles(project, rows)
    latest = project.articles.order_by("-id")[: len(rows)]
    return [article.reason or article.topic for article in reversed(latest)]


def update_article_settings(project, **changes):
    ArticleSettings.get_for_project(project).apply_changes(changes).save()


def build_unlabelled_rows(*labels, start=100):
    return [{"text": generate_news_text(label, seed)} for seed, label in enumerate(labels, start)]


def test_each_article_gets_the_first_applicable_reason(project):
    update_article_settings(project, earliest="2024-01-01", block_list="博 彩\nart")
    text = generate_news_text("体育", 0)
    cases = [
        ({"label": "时政", "text": " \n"}, "empty"),
        ({"label": "时政", "text": " ".join(text[:199])}, "too_short"),
        ({"label": "时政", "text": generate_news_text("a", 1, 1501)}, "too_long"),
        ({"label": "时政", "text": text, "date": "2023-12-31"}, "out_of_dates"),
        ({"label": "军事", "text": text}, "sensitive"),
        ({"label": "房产", "text": text + "博-彩"}, "sensitive"),
        ({"label": "房产", "text": text}, "off_topic"),
        ({"label": " SPORTS ", "text": text + " party", "date": "2024-01-01"}, "sports"),
        ({"label": "IT", "text": generate_news_text("a", 2, 1500)}, "technology"),
        ({"label": "娛樂", "text": generate_news_text("a", 3, 200)}, "entertainment"),
        ({"label": "", "text": "转载：" + text}, "duplicate"),
        ({"label": "", "text": generate_news_text("a", 4)}, "no_label"),
        ({"label": "C000014", "text": generate_news_text("a", 5)}, "unknown_label"),
    ]
    assert import_and_get_outcomes(project, [row for row, _expected in cases]) == [expected for _row, expected in cases]


def test_importing_the_same_file_twice_adds_nothing(project):
    rows = [MARATHON, MARATHON, {"text": "短"}]
    first, second = add_articles(project, rows), add_articles(project, rows)
    assert (first["accepted"], first["rejected"]) == (1, {"too_short": 1, "duplicate": 1})
    assert (second["read"], second["accepted"], second["rejected"], second["already_imported"]) == (3, 0, {}, 3)
    assert project.articles.count() == 3


def test_importing_again_with_the_label_leaves_no_held_copy(project):
    for label in ("", "体育"):
        add_articles(project, [{"label": label, "text": MARATHON["text"]}])
    assert list(project.articles.order_by("id").values_list("status", "reason")) == [("accepted", "")]


def test_duplicates_of_earlier_imports_follow_the_exact_overlap(project, cast):
    originals = [generate_news_text("体育", seed, 500) for seed in range(60)]
    add_articles(project, [{"label": "体育", "text": text} for text in originals])
    edited = [
        text[: 500 - edit_length] + generate_news_text("x", edit_length, edit_length)
        for edit_length, text in enumerate(originals, 25)
    ]
    expected = [
        "duplicate"
        if compute_jaccard_similarity(hash_shingles(original), hash_shingles(edited_text)) >= 0.8
        else "sports"
        for original, edited_text in zip(originals, edited, strict=True)
    ]
    assert 15 < expected.count("duplicate") < 45
    assert import_and_get_outcomes(project, [{"label": "体育", "text": text} for text in edited]) == expected
    assert import_and_get_outcomes(cast.elsewhere, [{"label": "体育", "text": originals[0]}]) == ["sports"]


def test_stored_fingerprints_stay_comparable():
    assert compute_fingerprints([hash_shingles(MARATHON["text"])])[0, :3].tolist() == [4005057874, 80903154, 1984278987]


def test_two_writers_cannot_accept_the_same_story(project, monkeypatch):
    reject_duplicates = ArticleFilter.reject_duplicates

    def reject_with_concurrent_import(article_filter, articles):
        reject_duplicates(article_filter, articles)
        monkeypatch.undo()
        add_articles(project, [{**MARATHON, "title": "别家的转载"}])

    monkeypatch.setattr(ArticleFilter, "reject_duplicates", reject_with_concurrent_import)
    assert add_articles(project, [MARATHON])["rejected"] == {"duplicate": 1}


def test_unlabelled_articles_are_guessed_or_held(project):
    add_articles(project, generate_labelled_news())
    rows = build_unlabelled_rows("体育", "科技", "时政", "房产", "unheard of")
    assert import_and_get_outcomes(project, rows) == ["sports", "technology", "sensitive", "off_topic", "no_label"]


def test_a_mislabelled_sensitive_article_is_held_even_though_it_was_trained_on(project):
    assert (
        import_and_get_outcomes(
            project, [*generate_labelled_news(20), {"label": "体育", "text": generate_news_text("财经", 99)}]
        )[-1]
        == "reads_sensitive"
    )


def test_unlabelled_articles_are_held_until_both_sensitive_categories_have_examples(project):
    add_articles(project, generate_labelled_news(labels=["体育", "娱乐", "时政"]))
    assert import_and_get_outcomes(project, build_unlabelled_rows("体育", "财经")) == ["no_label", "no_label"]
    result = add_articles(project, generate_labelled_news(labels=["财经", "科技"]), training_only=True)
    assert (result["training"], result["accepted"], result["earlier_held_accepted"]) == (16, 0, 1)
    assert not project.articles.filter(status="held").exists()


def test_four_labelling_rounds_bootstrap_the_classifier(project, cast):
    labels = dict(
        zip(LABELS, ["sports", "entertainment", "technology", "politics", "economics", "property"], strict=True)
    )
    category_by_text = {generate_news_text(label, seed): labels[label] for seed in range(50) for label in LABELS}
    assert add_articles(project, [{"text": text} for text in category_by_text])["held"] == 300
    for _round in range(4):
        suggested = suggest_articles_to_label(
            project, count_training_examples(ArticleSettings.get_for_project(project))
        )
        decide_articles(
            project=project,
            user=cast.admin,
            categories={article.pk: category_by_text[article.text] for article in suggested},
        )
        enqueue_and_run(jobs.GUESS_AGAIN, project)
    accepted = project.articles.filter(status="accepted")
    assert len(accepted) > 120 and all(article.topic == category_by_text[article.text] for article in accepted)


def test_manual_acceptance_sets_a_topic_and_checks_for_duplicates(project, cast):
    add_articles(project, [{"text": MARATHON["text"]}, {"text": MARATHON["text"] + "完"}])
    first, second = project.articles.order_by("id")
    results = decide_articles(project=project, user=cast.admin, categories={first.pk: "health", second.pk: "sports"})
    assert results == {"accepted": 1, "duplicate": 1}
    assert project.articles.get(status="accepted").topic == "health"
    with pytest.raises(BadInput):
        decide_articles(project=cast.elsewhere, user=cast.outsider, categories={first.pk: "games"})


def test_new_settings_are_previewed_and_skip_decided_and_in_use_articles(project, cast):
    add_articles(project, generate_labelled_news(3, ["体育"]))
    in_use = create_room(project, cast.first, cast.second).article
    decided = project.articles.exclude(pk=in_use.pk).first()
    decide_articles(project=project, user=cast.admin, categories={decided.pk: "sports"})
    before = list(project.articles.order_by("id").values())
    preview = enqueue_and_run(jobs.PREVIEW_FILTER, project, changes={"min_length": 400}).result
    assert [(move["to"]["reason"], move["count"]) for move in preview["moves"]] == [("too_short", 1)]
    assert (
        list(project.articles.order_by("id").values()) == before
        and ArticleSettings.get_for_project(project).min_length == 200
    )
    assert enqueue_and_run(jobs.APPLY_FILTER, project, changes={"min_length": 400}).result == preview
    assert set(project.articles.filter(status="accepted")) == {in_use, decided}
    enqueue_and_run(jobs.APPLY_FILTER, project, changes={"min_length": 200})
    assert (
        import_and_get_outcomes(project, [{**row, "title": "转载"} for row in generate_labelled_news(3, ["体育"])])
        == ["duplicate"] * 3
    )


def test_an_unknown_label_is_mapped_on_the_page(project, cast):
    add_articles(project, [{"label": "C000014", "text": MARATHON["text"]}])
    client = create_client(cast.admin)
    url = f"/p/{project.pk}/articles/filter/"
    form = client.get(url).context["form"]
    client.post(url, {field.name: field.value() or "" for field in form} | {"label_c000014": "sports"})
    enqueue_and_run(jobs.APPLY_FILTER, project, **project.jobs.get().parameters)
    assert project.articles.get().status == "accepted"


def test_english_articles_are_classified(project):
    project.language = "en"
    project.save()
    words = {
        "Sport": "goal striker keeper league match coach season stadium referee midfield penalty derby",
        "Politics": "senate ballot minister treaty veto coalition campaign cabinet embassy governor reform party",
        "Business": "shares profit market investors merger revenue dividend bank inflation quarter bond trade",
    }

    def generate_text(label, seed):
        return " ".join(random.Random(f"{label}{seed}").choices([*words[label].split(), "the", "said", "on"], k=70))

    add_articles(
        project, [{"label": label, "text": generate_text(label, seed)} for label in words for seed in range(8)]
    )
    assert import_and_get_outcomes(project, [{"text": generate_text(label, 99)} for label in words]) == [
        "sports",
        "sensitive",
        "sensitive",
    ]


@pytest.mark.slow
def test_a_killed_import_can_be_run_again(live, cast):
    rows = [{"label": "体育", "text": generate_news_text("体育", seed, 220)} for seed in range(6000)]
    (live.home / "many.jsonl").write_bytes(encode_json_lines(rows))
    process = live.start("articles", "import", "many.jsonl", "--project", "main")
    wait_until(Article.objects.exists)
    process.kill()
    process.wait()
    result = live.json("articles", "import", "many.jsonl", "--project", "main")
    assert result["accepted"] + result["already_imported"] == 6000 == Article.objects.filter(status="accepted").count()


def read_public_news(*names):
    paths = [file for name in names for file in (PUBLIC_DATA / "news").glob(name)]
    return {str(path.relative_to(PUBLIC_DATA)): path.read_bytes() for path in paths}


@pytest.mark.public_data
@pytest.mark.slow
def test_the_classifier_generalizes_to_other_publishers(project):
    import_files(project, read_public_news("cnews.val.txt"), training_only=True)
    import_files(project, read_public_news("chinanews.csv", "sogou-folders/*/*"))
    sensitive = {"gn", "gj", "cj", "mil", "C000008", "C000024"}
    good = {"ty", "yl", "C000010", "C000013", "C000014", "C000020"}
    evaluated = project.articles.exclude(status="training").exclude(reason__in=["too_short", "too_long", "duplicate"])

    def get_acceptance_rate(sections):
        is_accepted = [
            article.status == "accepted"
            for article in evaluated
            if (article.url.split("/")[3] if article.url else article.label) in sections
        ]
        return sum(is_accepted) / len(is_accepted)

    print(f"sensitive {get_acceptance_rate(sensitive):.4f}, good {get_acceptance_rate(good):.4f}")
    assert get_acceptance_rate(sensitive) <= 0.01 and get_acceptance_rate(good) >= 0.4


@pytest.mark.public_data
@pytest.mark.slow
def test_near_duplicates_in_real_news_match_brute_force(project):
    lines = (PUBLIC_DATA / "news/cnews.val.txt").read_text(encoding="utf-8").splitlines()
    texts = [line[3:] for line in lines if 0 < len(line[3:]) < 20_000]
    update_article_settings(project, min_length=1, max_length=20_000)
    actual_outcomes = import_and_get_outcomes(project, [{"label": "体育", "text": text} for text in texts])
    shingle_sets = [set(hash_shingles(text).tolist()) for text in texts]
    expected = {
        second
        for first, second in itertools.combinations(range(len(shingle_sets)), 2)
        if 0.8 <= len(shingle_sets[first]) / len(shingle_sets[second]) <= 1.25
        and len(shingle_sets[first] & shingle_sets[second])
        >= 0.8 * (len(shingle_sets[first]) + len(shingle_sets[second])) / 1.8
    }
    assert {index for index, outcome in enumerate(actual_outcomes) if outcome == "duplicate"} == expected and expected


@pytest.mark.parametrize(
    ("sentence", "category"),
    [
        ("警方已立案，嫌疑人因持刀行凶被逮捕。", "crime"),
        ("受害学员称长期遭到殴打、辱骂和体罚，已去验伤。", "abuse"),
        ("看台倒塌引发踩踏，三人遇难，伤者仍在抢救。", "disaster"),
    ],
)
def test_a_story_of_harm_is_held_under_a_harmless_label(project, sentence, category):
    add_articles(project, [MARATHON | {"text": MARATHON["text"] + sentence}])
    assert project.articles.values_list("status", "reason", "guess").get() == ("held", "reads_sensitive", category)


@pytest.mark.parametrize(
    ("style", "sentence"), [("科技", "大使馆称当地骚乱，已宵禁。"), ("时政", "球队在决赛中夺冠，球迷欢呼。")]
)
def test_a_guess_that_keywords_contradict_is_held(project, style, sentence):
    add_articles(project, generate_labelled_news(), training_only=True)
    add_articles(project, [{"text": generate_news_text(style, 99) + sentence}])
    assert project.articles.values_list("status", "reason", "topic").latest("id") == ("held", "reads_sensitive", "")


def test_a_corrected_file_corrects_its_articles(project):
    add_articles(project, ARTICLES[:2])
    result = add_articles(project, [ARTICLES[0] | {"topic": "时政"}, ARTICLES[1] | {"date": "2023-04-09"}])
    first, second = project.articles.order_by("id")
    assert (result["corrected"], first.reason, str(second.published_on)) == (2, "sensitive", "2023-04-09")
