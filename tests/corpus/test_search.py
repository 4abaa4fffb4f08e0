import random
from base64 import b64encode
from urllib.parse import quote

import pytest
from django.test import Client

from corpus.models import Dialogue, Posting, Segment
from corpus.search import indexing, matching, text_collections, text_search
from corpus.search.query import normalize_text, parse_terms
from corpus.search.text_collections import ARTICLE_COLLECTION, DIALOGUE_COLLECTION
from corpus.search.text_search import TextSearch
from duologue.accounts.credentials import issue_token
from duologue.jobs.models import Job
from duologue.tracker import Tracker
from tests.corpus.test_corpora import NATURALCONV, NATURALCONV_TEXTS
from tests.support.data import MARATHON, SAMPLE_DIALOGUES, build_dialogue_record
from tests.support.projects import add_dialogues, create_client, import_corpus_files
from tests.support.servers import wait_until


def update_index(project):
    return indexing.index_texts(project, Tracker())


def search_dialogue_names(project, query):
    ids = TextSearch(DIALOGUE_COLLECTION, project.pk, query).find_ids(project.dialogues.all())
    return sorted(project.dialogues.filter(id__in=ids.tolist()).values_list("name", flat=True))


@pytest.mark.parametrize("is_indexed", [False, True])
def test_words_are_found_in_any_script_case_and_width(project, cast, is_indexed):
    records = [
        build_dialogue_record(number, MARATHON, dialogue["utterances"])
        for number, dialogue in enumerate(SAMPLE_DIALOGUES)
    ]
    add_dialogues(project, [*records, build_dialogue_record(9, MARATHON, ['有个 "Text" 在ＮＢＡ', "好的"])])
    add_dialogues(cast.elsewhere, records)
    assert not is_indexed or (update_index(project), update_index(project), update_index(cast.elsewhere)) == (7, 0, 6)
    expected = {
        "桂花糕": ["d0"],
        "機器人 导师": ["d1"],
        "水间": [],
        "等电梯": ["d0", "d1", "d2", "d3", "d4", "d9"],
        "TEXT": ["d9"],
        "在nb": [],
        "在nba": ["d9"],
        "nba好": [],
        '"': ["d9"],
        "speaker": [],
        "%": [],
    }
    assert {query: search_dialogue_names(project, query) for query in expected} == expected


@pytest.mark.parametrize("text_cost", [0, 5_000, 10**9])
def test_a_growing_index_matches_a_linear_scan(project, monkeypatch, text_cost):
    monkeypatch.setattr(matching, "_TEXT_COST", text_cost)
    monkeypatch.setattr(text_search, "_ID_FILTER_DIVISOR", 1)
    monkeypatch.setattr(indexing, "SEGMENT_CHARACTERS", 500)
    rng = random.Random(0)
    texts_by_name = {}

    def generate_text(max_length):
        return "".join(rng.choices("电電影aAbｂ1 ，\u200b😀ﬁ", k=rng.randint(1, max_length)))

    for _ in range(4):
        new_texts = {f"d{len(texts_by_name) + number}": [generate_text(12), generate_text(12)] for number in range(25)}
        add_dialogues(
            project,
            [build_dialogue_record(name[1:], MARATHON, texts) | {"scenario": ""} for name, texts in new_texts.items()],
        )
        texts_by_name |= new_texts
        excerpts = [
            texts[0][rng.randrange(3) :] + rng.choice(["", "影"]) for texts in rng.sample([*texts_by_name.values()], 20)
        ]
        for query in filter(None, [*(generate_text(4) for _ in range(60)), *excerpts]):
            words = parse_terms(query)
            expected_names = [
                name
                for name, texts in texts_by_name.items()
                if all(word in normalize_text("\n".join(texts)) for word in words)
            ]
            assert search_dialogue_names(project, query) == sorted(expected_names), query
        update_index(project)
    segments = DIALOGUE_COLLECTION.get_segments(project.pk)
    assert segments.count() > 2 and segments.filter(is_full=False).count() == 1
    assert sum(len(keys) // 8 for keys in segments.values_list("keys", flat=True)) == 100


def test_a_text_that_changes_is_found_by_its_new_words_only(project):
    add_dialogues(project, [build_dialogue_record(0, MARATHON, ["旧的话", "好"])])
    update_index(project)
    dialogue = project.dialogues.get()
    dialogue.revisions.create(number=2, transcript='[{"speaker": "A", "text": "新的话"}]')
    project.dialogues.update(revision_number=2)
    for _ in range(2):
        assert (search_dialogue_names(project, "旧的"), search_dialogue_names(project, "新的")) == ([], ["d0"])
        update_index(project)


def test_an_index_from_another_unicode_version_is_ignored_and_then_replaced(project, monkeypatch):
    add_dialogues(
        project, [build_dialogue_record(0, MARATHON, ["看\U0001ccd6\U0001ccd7", "好"])]
    )  # AB since Unicode 16
    with monkeypatch.context() as unicode_14:
        unicode_14.setattr(text_collections, "normalize_text", str.casefold)
        update_index(project)
    Segment.objects.update(fold_signature="unicode-14.0.0")
    assert search_dialogue_names(project, "看ab") == ["d0"]
    assert update_index(project) == 2 and search_dialogue_names(project, "看ab") == ["d0"]
    assert set(Segment.objects.values_list("fold_signature", flat=True)) == {text_collections.get_index_signature()}


def test_a_rare_word_is_found_in_new_changed_and_late_rows(project, cast):
    add_dialogues(
        project,
        [
            build_dialogue_record(number, MARATHON, [f"{number}号", "企鹅" if number < 3 else "好"])
            for number in range(200)
        ],
    )
    late_id = project.dialogues.filter(name="d1").values_list("id", flat=True).get()

    def add_revision(name, text):
        dialogue = project.dialogues.get(name=name)
        dialogue.revisions.create(number=2, transcript=f'[{{"speaker": "A", "text": "{text}"}}]')
        project.dialogues.filter(name=name).update(revision_number=2)

    Dialogue.objects.filter(id=late_id).update(project=cast.elsewhere)  # as if it were not committed yet
    update_index(project)
    add_revision("d0", "海豹")
    add_revision("d9", "企鹅")
    add_dialogues(project, [build_dialogue_record(200, MARATHON, ["企鹅", "好"])])
    assert search_dialogue_names(project, "企鹅") == ["d2", "d200", "d9"]
    Dialogue.objects.filter(id=late_id).update(project=project)
    assert search_dialogue_names(project, "企鹅") == ["d1", "d2", "d200", "d9"]
    assert (update_index(project), search_dialogue_names(project, "企鹅")) == (4, ["d1", "d2", "d200", "d9"])


def test_article_texts_added_by_a_later_import_are_found(project):
    import_corpus_files(project, NATURALCONV)
    update_index(project)
    import_corpus_files(project, NATURALCONV | NATURALCONV_TEXTS)
    article = project.articles.exclude(text="").first()
    assert article.pk in TextSearch(ARTICLE_COLLECTION, project.pk, article.text[:6]).find_ids(project.articles.all())


def test_a_segment_that_is_replaced_during_a_search_loses_nothing(project, monkeypatch):
    add_dialogues(project, [build_dialogue_record(0)])
    update_index(project)
    add_dialogues(project, [build_dialogue_record(5)])
    monkeypatch.setattr(
        text_search, "match_words", lambda *args: (update_index(project), matching.match_words(*args))[1]
    )
    assert search_dialogue_names(project, "桂花糕") == ["d0", "d5"]


def test_the_page_counts_by_state_and_highlights_matches(project, cast):
    add_dialogues(
        project, [build_dialogue_record(number, MARATHON, [f"{number}号ﬁ喜欢電影吗", "好"]) for number in range(60)]
    )
    project.dialogues.filter(name="d7").update(state="discarded")
    update_index(project)
    page = create_client(cast.admin).get(f"/p/{project.pk}/dialogues/", {"search": "电影", "page": 2})
    assert [(state, count) for state, _label, count in page.context["states"]] == [("accepted", 59), ("discarded", 1)]
    assert [dialogue.name for dialogue in page.context["page"]] == [f"d{number}" for number in range(9, -1, -1)]
    assert '喜欢<mark class="copied">電影</mark>吗' in page.text
    assert not create_client(cast.first).get(f"/p/{project.pk}/dialogues/", {"search": "电影"}).context["rows"]


def test_the_api_paginates_a_search_in_both_directions(project, cast, monkeypatch):
    add_dialogues(
        project,
        [
            build_dialogue_record(number, MARATHON, [f"{number}号", "电影" if number % 3 else "音乐"])
            for number in range(40)
        ],
    )
    project.dialogues.filter(name="d7").update(state="discarded")
    update_index(project)
    api = Client(headers={"Authorization": f"Bearer {issue_token(user=cast.admin, name='t')}"})
    url = f"/api/v1/projects/{project.pk}/dialogues/?search={quote('电影')}&state=accepted&limit=4"

    def fetch_pages(start, direction):
        pages = [api.get(start).json()]
        while pages[-1][direction]:
            pages.append(api.get(pages[-1][direction]).json())
        return pages

    forward_pages = fetch_pages(url, "next")
    assert [row["name"] for page in forward_pages for row in page["results"]] == [
        f"d{number}" for number in range(40) if number % 3 and number != 7
    ]
    backward_pages = fetch_pages(forward_pages[-1]["previous"], "previous")
    assert [page["results"] for page in backward_pages] == [page["results"] for page in forward_pages[-2::-1]]
    for list_url in (url, url.replace("search", "other")):
        assert api.get(f"{list_url}&cursor={b64encode(b'p=one').decode()}").status_code == 404
    find_ids = TextSearch.find_ids
    changed_dialogue = project.dialogues.filter(name="d2")
    monkeypatch.setattr(
        TextSearch, "find_ids", lambda *args: (find_ids(*args), changed_dialogue.update(state="discarded"))[0]
    )
    assert api.get(url).json()["next"] == forward_pages[0]["next"]


@pytest.mark.slow
def test_a_server_indexes_new_texts_automatically(live, cast):
    add_dialogues(
        cast.project, [build_dialogue_record(number, MARATHON) for number in range(indexing.MIN_TEXTS_PER_JOB)]
    )
    live.serve()
    wait_until(lambda: Job.objects.filter(kind="index_texts", state="done").exists(), 60)
    assert Job.objects.get(kind="index_texts").result == {"texts": 201}
    assert Segment.objects.count() == 2 and Posting.objects.exists()
    assert len(search_dialogue_names(cast.project, "桂花糕")) == 40


@pytest.mark.parametrize("is_indexed", [False, True])
def test_phrases_are_found_on_word_boundaries_and_ranked_first(project, is_indexed):
    texts = [
        ["Oh, I love this movie!", "门票多少钱？"],
        ["I love it", "This movie? 门票要多少钱"],
        ["This movie is lovely", "ok"],
    ]
    add_dialogues(
        project, [build_dialogue_record(number, MARATHON, pair) for number, pair in enumerate(texts)], mix=True
    )
    if is_indexed:
        update_index(project)
    expected = {"I love this movie": ["d0", "d1"], '"i love this movie"': ["d0"], "“门票多少钱”": ["d0"], "lov": []}
    assert {query: search_dialogue_names(project, query) for query in expected} == expected
    search = TextSearch(DIALOGUE_COLLECTION, project.pk, "I love this movie")
    assert search.rank_ids(search.find_ids(project.dialogues.all()))[0] == project.dialogues.get(name="d0").pk
    assert search.get_snippet(texts[0]) == (texts[0][0], [(4, 21, "copied")])
