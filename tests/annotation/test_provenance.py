"""Metadata, suppliers' authors, teams and reserved articles, from a delivery to a release."""

import csv
import io

import pytest

from annotation.progress.external_authors import compute_external_author_stats
from annotation.review.batches import decide_batch, freeze_batch
from annotation.review.verdicts import mask_text
from corpus.articles.reservations import cancel_reservations, reserve_articles
from corpus.availability import get_assignable_articles
from corpus.import_undo import undo_import
from duologue.errors import BadInput
from duologue.files.storage import extract_stored_directory
from duologue.tracker import Tracker
from tests.corpus.test_article_files import build_csv
from tests.corpus.test_releases import (
    FORMATS,
    build_paired_records,
    create_test_release,
    read_directory_files,
    read_release_splits,
)
from tests.support.data import ARTICLES, MARATHON, build_delivery_record, encode_json_lines, generate_news_text
from tests.support.projects import (
    add_articles,
    add_dialogues,
    create_client,
    create_member,
    deliver_records,
    get_user_access,
    import_files,
    submit_review,
)


def build_authored_record(number, authors=("w1", "w2"), **changes):
    record = build_delivery_record(number, **changes)
    for index, utterance in enumerate(record["utterances"]):
        utterance["author_id"] = authors[index % 2]
    return record


def build_record_on_new_article(number, **article_fields):
    text = generate_news_text("体育", number)
    record = build_authored_record(number, article={"text": f"青岚湖{text}", "topic": "sports", **article_fields})
    record["utterances"][0]["text"] = f"青岚湖{text[:8]}"
    return record


def read_records(release):
    return {record["id"]: record for records in read_release_splits(release).values() for record in records}


def read_release_text(release):
    with extract_stored_directory(release.key) as directory:
        return b"".join(read_directory_files(directory).values()).decode(errors="replace")


def accept_by_batch(cast, sample_size=1):
    batch = freeze_batch(
        project=cast.project, actor=None, team_id=None, sample_size=sample_size, seed=0, tracker=Tracker()
    )
    for dialogue in batch.dialogues.filter(priority=1):
        submit_review(cast.reviewer, dialogue)
    decide_batch(batch=batch, actor=cast.admin, decision="accept", comment="", tracker=Tracker())


def test_a_release_has_pseudonyms_teams_and_the_basis_of_each_verdict(cast):
    deliver_records(
        cast.project,
        [build_authored_record(0, ("wang-01", "li-02")), build_authored_record(1, ("li-02", "zhao-03"))],
        "北区",
    )
    deliver_records(cast.project, [build_authored_record(2, ("wang-01", "wang-01"))], "南区")
    accept_by_batch(cast)
    add_dialogues(cast.project, build_paired_records([10]), mix=True)
    release = create_test_release(cast.project, formats=FORMATS)
    records = read_records(release)
    assert [
        (records[name].get("annotators"), records[name].get("teams"), records[name]["origin"])
        for name in sorted(records)
    ] == [
        ({"A": "author-1", "B": "author-2"}, {"A": "team-1", "B": "team-1"}, "delivery"),
        ({"A": "author-2", "B": "author-3"}, {"A": "team-1", "B": "team-1"}, "delivery"),
        (None, None, "corpus"),
        ({"A": "author-4", "B": "author-4"}, {"A": "team-2", "B": "team-2"}, "delivery"),
    ]
    assert sorted(record["review_basis"] for record in records.values()) == ["batch", "batch", "imported", "reviewed"]
    assert not any(secret in read_release_text(release) for secret in ("wang-01", "北区"))
    assert release.report["authors"] == pytest.approx(
        {"count": 4, "largest_share": 100 / 3, "top_tenth_share": 100 / 3}
    )


def test_only_selected_metadata_is_published_and_it_is_masked(cast):
    record = build_delivery_record(0, metadata={"worker": "W-77", "note": {"tel": 13800138000, "who": ["住幸福里3号"]}})
    record["article"] = MARATHON | {
        "id": "n-5",
        "licence": "CC0",
        "metadata": {"note": "mail a@b.cn 幸福里3号", "desk": 3, "13900139000": 1},
    }
    record["utterances"][1] |= {"text": "我住幸福里3号呢", "metadata": {"note": 0.5, "ip": "10.1.1.1"}}
    deliver_records(cast.project, [record])
    dialogue = cast.project.dialogues.get()
    mask_text(access=get_user_access(cast.project, cast.reviewer), dialogue=dialogue, text="幸福里3号")
    submit_review(cast.reviewer, dialogue, edits={"2": "改过的第三句话"})
    assert '"metadata"' not in read_release_text(create_test_release(cast.project, formats=FORMATS))
    with pytest.raises(BadInput, match="notes"):
        create_test_release(cast.project, metadata_keys=["notes"])
    release = create_test_release(cast.project, formats=FORMATS, metadata_keys=["note"])
    published = read_records(release)["d0"]
    assert published["metadata"] == {"note": {"tel": "***", "who": ["住***"]}}
    assert published["utterances"][1]["metadata"] == {"note": 0.5}
    assert [published["article"][key] for key in ("source_id", "licence", "metadata")] == [
        "n-5",
        "CC0",
        {"note": "mail *** ***"},
    ]
    assert release.manifest["omitted_metadata_keys"] == ["***", "desk", "ip", "worker"]
    assert not any(secret in read_release_text(release) for secret in ("W-77", "10.1.1.1", "幸福里"))
    form = create_client(cast.admin).get(f"/p/{cast.project.pk}/releases/").context["form"]
    assert {"desk", "ip", "note", "worker"} <= dict(form.fields["metadata_keys"].choices).keys()


def test_extra_keys_and_columns_are_listed_and_kept_on_request(project, cli, tmp_path):
    table = build_csv([["label", "text", "desk", "license"], ["体育", MARATHON["text"], "三组", "CC0"]])
    assert import_files(project, {"a.csv": table})["ignored_keys"] == ["desk"]
    assert import_files(project, {"a.csv": table}, keep_keys=["desk"])["ignored_keys"] == []
    assert project.articles.values_list("metadata", "licence").get() == ({"desk": "三组"}, "CC0")

    record = build_delivery_record(0)
    rows = [
        ["d0", row["speaker"], row["text"], "", "", "B7", index, f"w{index % 2}"]
        for index, row in enumerate(record["utterances"])
    ]
    rows[0][3:5] = MARATHON["text"], record["scenario"]
    (tmp_path / "d.csv").write_bytes(
        build_csv([["id", "speaker", "utterance", "article", "scenario", "lot", "ms", "author_id"], *rows])
    )
    completed = cli.run("review", "import", "d.csv", "--project", "main", "--keep-key", "lot")
    assert "['ms']" in completed.stderr
    assert project.dialogues.get().revision.metadata == {"dialogue": {"lot": "B7"}}
    (tmp_path / "d.csv").write_bytes((tmp_path / "d.csv").read_bytes().replace(b",w0", b",w9"))
    cli.run("review", "import", "d.csv", "--project", "main", "--keep-key", "ms")
    dialogue = project.dialogues.get()
    assert dialogue.revision.metadata["utterances"]["19"] == {"ms": "19"}
    assert sorted(dialogue.external_authorships.values_list("author__name", flat=True)) == ["w0", "w1"]


def test_oversized_metadata_is_refused_before_anything_is_stored(project):
    records = [build_delivery_record(0), build_delivery_record(1, metadata={"blob": "x" * 20_000})]
    for import_records in (deliver_records, add_dialogues):
        with pytest.raises(BadInput, match="16,000 bytes"):
            import_records(project, records)
    assert not project.dialogues.exists() and not project.articles.exists()


def test_article_texts_are_included_by_licence(project):
    records = build_paired_records([0, 2, 4])
    records[0]["article"]["licence"] = "CC0"
    records[1]["article"]["licence"] = "All rights reserved"
    add_dialogues(project, records, licence="MIT")
    with pytest.raises(BadInput, match="They have: All rights reserved; CC0; MIT"):
        create_test_release(project, article_licences=["CC-0"])
    release = create_test_release(project, article_licences=["CC0", "MIT"], formats=FORMATS)
    text = read_release_text(release)
    assert [record["article"]["text"] in text for record in records] == [True, False, True]
    assert "Articles with the licence All rights reserved: 1, without their texts." in text


def test_the_worst_author_of_a_supplier_comes_first_and_only_their_lead_sees_them(cast):
    records = [build_authored_record(0), build_authored_record(1, ("w3", "w3"), scenario="")]
    deliver_records(cast.project, records, "北区")
    lead, rival = (create_member(cast.project, team, "lead", team=team) for team in ("北区", "南区"))
    stats = compute_external_author_stats(get_user_access(cast.project, lead))
    assert [(row["author_id"], row["failed_first_try"]) for row in stats] == [("w3", 1), ("w1", 0), ("w2", 0)]
    assert compute_external_author_stats(get_user_access(cast.project, rival)) == []
    url = f"/p/{cast.project.pk}/dialogues/?author={stats[0]['id']}"
    assert [len(create_client(user).get(url).context["page"]) for user in (lead, rival, cast.reviewer)] == [1, 0, 0]


def test_a_team_delivers_only_on_its_reserved_articles_and_within_their_slots(cast):
    project = cast.project
    add_articles(project, ARTICLES[:3])
    lead = create_member(project, "lead", "lead", team="北区")
    team = project.teams.get()
    with pytest.raises(BadInput, match="Only 3"):
        reserve_articles(team=team, count=4)
    reserve_articles(team=team, count=1)
    assert get_assignable_articles(project.pk).count() == 2
    export = create_client(lead).get(f"/p/{project.pk}/deliveries/reservations/{team.pk}/articles.csv")
    (row,) = csv.DictReader(io.StringIO(export.content.decode("utf-8-sig")))
    assert (row["article"], row["free_slots"]) == (MARATHON["text"], "3")

    def deliver(team_name, numbers, **fields):
        records = [build_delivery_record(number, **fields) for number in numbers]
        return [result["outcome"] for result in deliver_records(project, encode_json_lines(records), team_name)]

    by_id = {"article": None, "article_id": row["article_id"]}
    assert deliver("南区", [0], **by_id) == deliver("南区", [0]) == ["not_reserved"]
    assert deliver("北区", [1], article=ARTICLES[1]) == ["not_reserved"]
    assert deliver("北区", range(2, 6), **by_id) == [*3 * ["new"], "article_full"]
    assert deliver("北区", [2], **by_id) == ["ignored"]
    assert cancel_reservations(team=team) == 1 and get_assignable_articles(project.pk).count() == 3
    assert deliver("北区", [7], **by_id) == ["article_full"]
    reserve_articles(team=team, count=1)
    assert deliver("南区", [8]) == ["article_full"]
    result = undo_import(record=project.imports.get(kind="articles"), actor=None, tracker=Tracker())
    assert "reserved" in [row["reason"] for row in result["kept"]] and team.reservations.count() == 1


def test_dev_and_test_can_be_limited_to_what_a_reviewer_read(cast):
    deliver_records(cast.project, map(build_record_on_new_article, range(12)))
    accept_by_batch(cast, sample_size=1)
    with pytest.raises(BadInput, match="Too few"):
        create_test_release(cast.project, require_reviewed=True)
    deliver_records(cast.project, [build_record_on_new_article(20)])
    submit_review(cast.reviewer, cast.project.dialogues.get(name="d20"))
    splits = read_release_splits(create_test_release(cast.project, require_reviewed=True, held_out_percent=20))
    assert [record["review_basis"] for record in splits["dev"] + splits["test"]] == 2 * ["reviewed"]
    assert len(splits["train"]) == 11

    late = build_record_on_new_article(20) | {"id": "late"}
    late["utterances"][1:] = build_delivery_record(21)["utterances"][1:]
    deliver_records(cast.project, [late, build_record_on_new_article(22)])
    accept_by_batch(cast)
    release = create_test_release(cast.project, require_reviewed=True)
    assert [(row["id"], row["reason"]) for row in release.manifest["left_out"]] == [
        ("late", "unread_in_held_out_split")
    ]
