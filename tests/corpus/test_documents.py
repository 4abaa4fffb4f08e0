import io
import zipfile
from collections import defaultdict

import docx
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reportlab.lib.pdfencrypt import StandardEncryption

from corpus.articles.passages import LengthRange, split_passages
from corpus.availability import get_assignable_articles, get_usable_dialogues
from corpus.import_undo import undo_import
from corpus.models import Dialogue, Revision
from duologue.accounts.models import Project
from duologue.errors import BadInput
from duologue.files import limits
from duologue.files.blocks import Block
from duologue.files.storage import extract_stored_directory
from duologue.text.units import count_visible_characters
from duologue.tracker import Tracker
from tests.corpus.test_article_files import parse_file
from tests.corpus.test_releases import create_test_release, read_release_splits
from tests.corpus.test_topics import apply_settings
from tests.files.test_sources import build_zip_bytes
from tests.support.data import build_dialogue_record, generate_news_text
from tests.support.documents import build_docx, build_manual, build_markdown, build_pdf, save_docx
from tests.support.projects import (
    add_dialogues,
    create_client,
    create_finished_dialogue,
    import_corpus_files,
    import_files,
)

BLOCKS = st.lists(
    st.builds(
        Block, st.text("ab字。. \n，", min_size=1, max_size=90).filter(str.strip), st.sampled_from([0, 0, 0, 1, 2, 7])
    ),
    min_size=1,
    max_size=15,
)


def get_passages(project):
    return list(project.articles.order_by("id").values_list("title", "text"))


@settings(max_examples=150)
@given(BLOCKS, st.integers(0, 40), st.integers(1, 80))
def test_passages_keep_all_text_in_order_and_have_the_projects_length(blocks, minimum, margin):
    maximum = minimum + margin
    texts = [passage.text for passage in split_passages("", blocks, LengthRange(minimum, maximum))]
    lengths = list(map(count_visible_characters, texts))
    assert "".join("".join(texts).split()) == "".join("".join(block.text for block in blocks).split())
    assert min(lengths) > 0 and max(lengths) <= maximum
    assert len(texts) == 1 or maximum < 2 * minimum or min(lengths) >= minimum


def test_cuts_prefer_high_headings_then_paragraphs_then_sentences():
    sentence = "一二三四五六七八九。"
    blocks = [
        Block("甲", 1), Block("小", 2), Block(sentence), Block("小", 2), Block(sentence),
        Block("短", 1), Block("好。"),
        Block("乙", 1), Block(sentence),
        Block("丙", 1), Block("大", 2), Block(2 * sentence), Block(4 * sentence),
    ]  # fmt: skip
    assert list(split_passages("书", blocks, LengthRange(10, 30))) == [
        ("书 › 甲", f"甲\n小\n{sentence}\n小\n{sentence}"),
        ("书 › 短", f"短\n好。\n乙\n{sentence}"),
        ("书 › 丙", f"丙\n大\n{2 * sentence}"),
        ("书 › 丙 › 大", 2 * sentence),
        ("书 › 丙 › 大 (2)", 2 * sentence),
    ]


@pytest.mark.parametrize("language", ["zh", "en"])
@pytest.mark.parametrize(("name", "build"), [("a.md", build_markdown), ("a.docx", build_docx), ("a.PDF", build_pdf)])
def test_a_long_document_is_split_at_its_headings(db, language, name, build):
    project = Project.objects.create(name="manuals", language=language)
    (_level, title), *blocks = manual = build_manual(language)
    result = import_files(project, {name: build(manual)}, topic="technology")
    assert (result["split_documents"], result["passages"], result["accepted"], result["errors"]) == (1, 3, 3, 0)
    chapters = [[text for _level, text in blocks[start : start + 3]] for start in (0, 3, 6)]
    assert get_passages(project) == [(f"{title} › {chapter[0]}", "\n".join(chapter)) for chapter in chapters]


def test_a_short_document_and_a_long_text_file_are_not_split(project):
    manual = build_manual()
    result = import_files(project, {"体育/a.md": build_markdown(manual[:3]), "体育/b.txt": build_markdown(manual)})
    assert (result["accepted"], result["rejected"], "passages" in result) == (1, {"too_long": 1}, False)
    assert not project.articles.exclude(document_id=None).exists()


def test_long_markdown_is_rendered_and_keeps_its_front_matter_and_code(project):
    chapters = "".join(f"# 第{index}节\n\n**{generate_news_text('a', index, 1400)}**\n\n" for index in range(75))
    content = f"---\ntitle: 手册\ncategory: 科技\n---\n{chapters}```\n# <head> &amp;\n```\n"
    assert import_files(project, {"a.md": content.encode("gbk")}, encoding="gbk")["accepted"] == 75
    title, text = get_passages(project)[-1]
    assert title == "手册 › 第74节" and text.endswith("。\n# <head> &amp;") and "*" not in text


def test_a_docx_keeps_its_tables_and_text_that_resembles_markup():
    document = docx.Document()
    document.sections[0].header.paragraphs[0].text = "机密"
    document.add_paragraph("价目表")
    table = document.add_table(3, 2)
    for cell, text in zip(table._cells, ["型号", "价格", "青禾 X1\n（白色）", "1,299", "", ""], strict=True):
        cell.text = text
    table.cell(2, 0).merge(table.cell(2, 1)).text = "含税"
    document.add_paragraph("Put <script> in <head>, and write &amp;.", "List Bullet")
    expected_text = "型号 | 价格\n青禾 X1 （白色） | 1,299\n含税\nPut <script> in <head>, and write &amp;."
    assert parse_file("a.docx", save_docx(document))[0][0][:2] == ["价目表", expected_text]


def test_typed_and_bold_headings_count_in_a_docx_without_styles(project):
    document = docx.Document()
    for heading, is_bold in [("第一章 总则", False), ("第二章 假期", False), ("年假", True), ("病假", True)]:
        document.add_paragraph().add_run(heading).bold = is_bold
        document.add_paragraph(generate_news_text(heading, 0, 800))
    import_files(project, {"员工手册.docx": save_docx(document)})
    assert [title.removeprefix("员工手册 › ") for title, _text in get_passages(project)] == [
        "第一章 总则", "第二章 假期", "第二章 假期 › 年假", "第二章 假期 › 病假",
    ]  # fmt: skip


def build_docx_bomb():
    content = io.BytesIO(build_docx([(0, "a")]))
    with zipfile.ZipFile(content, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("word/footnotes.xml", b" " * 21_000_000)
    return content.getvalue()


@pytest.mark.parametrize(
    ("name", "build_content", "message"),
    [
        ("a.pdf", lambda: build_pdf([], scanned_page_count=2), "a.pdf has no text layer"),
        ("a.pdf", lambda: build_pdf([(0, "Text.")], encrypt="secret"), "a.pdf has a password"),
        ("a.pdf", lambda: build_pdf([(0, "Text.")])[:600], "a.pdf is damaged"),
        ("a.docx", lambda: build_docx([(0, "Text.")])[:-600], "not a whole DOCX"),
        ("a.docx", lambda: build_zip_bytes({"a.txt": "Text."}), "not a whole DOCX"),
        ("a.docx", build_docx_bomb, "unpacks to more than 20 MB"),
        ("a.zip", lambda: build_zip_bytes({"a.docx": build_docx_bomb()}), "unpacks to more than 20 MB"),
        ("a.doc", lambda: b"\xd0\xcf\x11\xe0", "PDF or DOCX"),
    ],
    ids=["scan", "password", "cut-pdf", "cut-docx", "other-zip", "bomb", "zipped-bomb", "doc"],
)
def test_an_unreadable_document_is_refused_with_its_cause(project, name, build_content, message):
    with pytest.raises(BadInput, match=message):
        import_files(project, {name: build_content()})
    assert not (project.articles.exists() or project.imports.exists())


def test_a_document_with_too_much_text_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "MAX_DOCUMENT_CHARACTERS", 1000)
    with pytest.raises(BadInput, match="too large"):
        parse_file("a.pdf", build_pdf(build_manual()))


def test_scanned_pages_are_reported_and_a_pdf_that_only_restricts_editing_is_read(project):
    encryption = StandardEncryption("", ownerPassword="secret", canModify=0)
    result = import_files(project, {"a.pdf": build_pdf(build_manual()[:3], scanned_page_count=2, encrypt=encryption)})
    assert result["error_rows"] == [
        {"place": "a.pdf", "cause": "These pages have no text layer, so they were left out: 2, 3"}
    ]
    assert project.articles.get().title == "售后手册0"


def test_a_revised_document_supersedes_its_changed_passages_until_it_is_undone(project, cast):
    *unchanged, (level, last_text) = manual = build_manual()
    revised = [*unchanged, (level, f"{last_text}此条已于今年修订。")]

    def import_edition(blocks, **options):
        return import_files(project, {"a.md": build_markdown(blocks)}, topic="technology", **options)

    def get_assignable_texts():
        return set(get_assignable_articles(project.pk).values_list("text", flat=True))

    import_edition(manual)
    original_texts = get_assignable_texts()
    dialogue = create_finished_dialogue(project, cast.first, cast.second)
    trial = import_edition(revised, dry_run=True)
    assert trial == import_edition(revised) and (trial["superseded"], trial["accepted"]) == (1, 1)
    revised_texts = get_assignable_texts()
    assert original_texts - revised_texts == {dialogue.article.text} and len(revised_texts) == 3
    assert get_usable_dialogues(project.pk, dialogue.state).exists()
    assert (
        "lacks this passage" in create_client(cast.admin).get(f"/p/{project.pk}/articles/{dialogue.article_id}/").text
    )
    import_edition(manual)
    assert get_assignable_texts() == original_texts
    for record, expected_texts in zip(project.imports.order_by("-id"), (revised_texts, original_texts), strict=False):
        undo_import(record=record, actor=None, tracker=Tracker())
        assert get_assignable_texts() == expected_texts


def test_passages_are_tried_imported_again_corrected_refiltered_and_undone(project, cast, cli):
    (cli.directory / "a.md").write_bytes(build_markdown(build_manual()))

    def import_manual(*options):
        return cli.json("articles", "import", "a.md", "--project", "main", *options)

    trial = import_manual("--dry-run")
    assert not project.articles.exists() and trial == import_manual() and trial["held"] == 3
    assert import_manual()["already_imported"] == 3
    assert "no category “tech”" in cli.run("articles", "import", "a.md", "--topic", "tech").stderr
    assert import_manual("--topic", "technology")["corrected"] == 3
    apply_settings(project, topics=["sports"])
    rows = cli.json("articles", "list", "--project", "main")
    assert [(row["reason"], row["document_id"]) for row in rows] == 3 * [("off_topic", rows[0]["document_id"])]
    page = create_client(cast.admin).get(f"/p/{project.pk}/articles/{rows[0]['id']}/")
    assert f"?document_id={rows[0]['document_id']}" in page.text
    for record in project.imports.order_by("-id"):
        undo_import(record=record, actor=None, tracker=Tracker())
    assert not project.articles.exists() and import_manual() == trial


@pytest.mark.parametrize("is_one_import", [False, True])
def test_a_revised_document_joins_its_earlier_edition(project, is_one_import):
    revised = [*build_manual()[:-1], (0, generate_news_text("new", 0))]
    files = {"a.md": build_manual(), "b.md": revised, "c.md": build_manual(number=1)}
    for names in [files] if is_one_import else [["a.md"], ["b.md", "a.md", "c.md"]]:
        import_files(project, {name: build_markdown(files[name]) for name in names}, topic="technology")
    documents = project.articles.filter(status="accepted").values_list("document_id", flat=True)
    assert sorted(list(documents).count(document_id) for document_id in set(documents)) == [3, 4]


def add_accepted_dialogues(project, articles):
    for article in articles:
        dialogue = Dialogue.objects.create(
            project=project, article=article, topic=article.topic, name=f"d{article.pk}", state="accepted",
            origin="delivery", utterance_count=2,
        )  # fmt: skip
        transcript = f'[{{"speaker":"A","text":"你好"}},{{"speaker":"B","text":"第{article.pk}段"}}]'
        Revision.objects.create(dialogue=dialogue, number=1, transcript=transcript)


def get_splits_by_document(release):
    splits = defaultdict(list)
    for split, records in read_release_splits(release).items():
        for record in records:
            splits[record["article"]["document_id"]].append(split)
    return splits


def test_the_passages_of_a_document_stay_in_one_split_in_later_and_imported_releases(project, cast):
    files = {f"{number}.md": build_markdown(build_manual(number=number)) for number in range(6)}
    import_files(project, files, topic="technology")
    passages = list(project.articles.order_by("id"))
    add_accepted_dialogues(project, passages[::3] + passages[1::3])
    first = get_splits_by_document(create_test_release(project, held_out_percent=25))
    add_accepted_dialogues(project, passages[2::3])
    release = create_test_release(project, seed=1, formats=["parquet"])
    expected = {document_id: 3 * splits[:1] for document_id, splits in first.items()}
    assert get_splits_by_document(release) == expected and release.manifest["documents"] == 6
    assert {splits[0] for splits in first.values()} == {"train", "dev", "test"}

    with extract_stored_directory(release.key) as directory:
        rows = pyarrow.parquet.read_table(directory / "parquet/test.parquet").to_pylist()
        import_corpus_files(cast.elsewhere, {path.name: path.read_bytes() for path in directory.glob("*.json*")})
    assert expected[rows[0]["article"]["document_id"]] == 3 * ["test"]
    assert get_splits_by_document(create_test_release(cast.elsewhere, seed=2)) == expected


def test_a_corpus_without_splits_is_split_by_its_document_ids(project):
    articles = [{"text": generate_news_text("a", number), "document_id": number % 4} for number in range(20)]
    add_dialogues(
        project, [build_dialogue_record(number, row, ["你好", f"{number}"]) for number, row in enumerate(articles)]
    )
    splits = get_splits_by_document(create_test_release(project))
    assert [len(set(document_splits)) for document_splits in splits.values()] == [1, 1, 1, 1]
