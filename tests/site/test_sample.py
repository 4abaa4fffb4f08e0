import json

from tests.support.data import ARTICLES


def test_sample_writes_importable_files_and_never_overwrites(cli, db, tmp_path):
    assert cli.json("sample", "--out", "new/sample") == {"articles": 12, "dialogues": 5}
    articles_path = tmp_path / "new/sample/articles.jsonl"
    assert list(map(json.loads, articles_path.read_bytes().splitlines())) == ARTICLES
    assert cli.json("corpus", "import", "new/sample/dialogues.jsonl")["dialogues"] == 5

    articles_path.write_text("edited")
    for output_path in ("new/sample", articles_path, articles_path / "child"):
        assert cli.run("sample", "--out", output_path).returncode == 2
    assert articles_path.read_text() == "edited"
