import pytest

from corpus.models import Article, Dialogue
from tests.support.data import build_delivery_record, build_dialogue_record, encode_json_lines, generate_news_text
from tests.support.servers import wait_until

pytestmark = pytest.mark.slow


def build_records(kind, variant, count):
    """Variants have the same ids and different content."""
    texts = [generate_news_text("体育", f"{kind}{variant}{number}") for number in range(count)]
    if kind == "articles":
        return [{"label": "体育", "text": text} for text in texts]
    articles = [{"topic": "sports", "text": text} for text in texts]
    if kind == "corpus":
        return [
            build_dialogue_record(number, article, [article["text"][:20], "好"])
            for number, article in enumerate(articles)
        ]
    return [
        build_delivery_record(variant * count + number, id=f"d{number}", article=article)
        for number, article in enumerate(articles)
    ]


def start_import(live, kind, variant, count):
    path = live.home / f"{kind}{variant}.jsonl"
    path.write_bytes(encode_json_lines(build_records(kind, variant, count)))
    options = {"articles": [], "corpus": ["--mix"], "review": ["--team", f"team{variant}"]}[kind]
    return live.start(kind, "import", str(path), "--project", "main", *options)


def test_concurrent_imports_of_every_kind_store_every_row(live, project):
    counts = {"articles": 900, "corpus": 2100, "review": 30}
    processes = [start_import(live, kind, variant, count) for kind, count in counts.items() for variant in (1, 2)]
    assert {process.wait(200) for process in processes} <= {0, 1}
    assert Article.objects.count() == 2 * sum(counts.values())
    assert Dialogue.objects.values("name").distinct().count() == 2 * (counts["corpus"] + counts["review"])


@pytest.mark.parametrize(("kind", "count"), [("articles", 4000), ("corpus", 9000), ("review", 150)])
def test_a_killed_import_can_be_completed_and_undone(live, project, kind, count):
    model = Article if kind == "articles" else Dialogue
    process = start_import(live, kind, 1, count)
    wait_until(model.objects.exists)
    process.kill()
    process.wait()
    assert start_import(live, kind, 1, count).wait(200) in (0, 1)
    assert model.objects.count() == count
    for record in live.json("imports", "list", "--project", "main"):
        live.json("imports", "undo", str(record["id"]), "--project", "main")
    assert not (Article.objects.exists() or Dialogue.objects.exists())
