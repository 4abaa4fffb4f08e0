"""Imports suppliers' dialogues through the same article filter, rules and flags as dialogues from rooms."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from django.db import transaction
from django.utils.translation import gettext_noop

from annotation.models import RoomSettings
from annotation.review.analysis import ContentAnalysis, DialogueContent
from annotation.review.delivery_files import read_delivery
from annotation.review.diff import carry_over_keys
from annotation.review.scanning import compare_unstored_dialogues, flag_templates
from annotation.review.states import State
from annotation.review.submission import analyse_content, create_dialogue, submit_revision
from annotation.rules import Violation
from corpus.articles.delivered import DeliveredArticles, reject_if_replaced
from corpus.dialogues.citation_labels import get_labels, relocate_labels, relocate_spans
from corpus.dialogues.collection_details import store_answers
from corpus.dialogues.provenance import set_external_authors
from corpus.dialogues.queries import build_name_filter, compute_delivery_digest
from corpus.dialogues.states import adjust_slot_count
from corpus.dialogues.transcripts import dump_transcript
from corpus.formats.base import CorpusDialogue
from corpus.import_records import ImportRecorder
from corpus.metadata import MetadataCollector
from corpus.models import Article, CitationSource, Dialogue, Flag, Import, ProtocolVersion, Revision, Verdict
from corpus.models.protocols import get_protocol
from duologue.accounts.locks import lock_project
from duologue.accounts.members import find_team, get_or_create_team
from duologue.accounts.models import Project
from duologue.batching import batch_by_size
from duologue.files.sources import Source, apply_encoding, expand_archives, get_used_encodings
from duologue.jobs.models import Job
from duologue.text.minhash import hash_shingles
from duologue.text.turns import build_utterance_records
from duologue.tracker import Tracker

_MAX_APPENDED_CHARACTERS = 20  # such as a note that the text was cut off
_DIALOGUES_PER_TRANSACTION = 5  # each holds the project's lock for about 10 ms
_CHARACTERS_PER_TRANSACTION = 50_000


@dataclass(frozen=True)
class DeliveryOptions:
    columns: Mapping[str, str] = field(default_factory=dict)  # field -> column; "" omits the field
    encoding: str = ""
    dry_run: bool = False
    keep_keys: Sequence[str] = ()  # the extra keys and columns to store as metadata


def import_delivery(
    *,
    project: Project,
    sources: Iterable[Source],
    tracker: Tracker,
    team_id: int | None = None,
    team_name: str = "",
    options: DeliveryOptions | None = None,
    job: Job | None = None,
) -> dict[str, Any]:
    """`team_name` is an alternative to `team_id`, and creates that team. A dry run rolls each transaction back."""
    options = options or DeliveryOptions()
    tracker.report(gettext_noop("Reading"))
    sources = apply_encoding(sources, options.encoding)
    with expand_archives(sources) as files:
        delivered = read_delivery(files, options.columns)
    collector = MetadataCollector(options.keep_keys)
    for item in delivered:
        item.collect_metadata(collector)
    if team_name and options.dry_run:
        team_id = team.pk if (team := find_team(project, team_name)) else None
    elif team_name:
        team_id = _get_team_id(project, team_name)
    recorder = ImportRecorder(project, Import.Kind.DELIVERY, sources, job=job, dry_run=options.dry_run, team_id=team_id)
    results: list[dict[str, Any]] = []
    waiting_count = 0
    chunks = batch_by_size(
        delivered, _get_size, max_count=_DIALOGUES_PER_TRANSACTION, max_size=_CHARACTERS_PER_TRANSACTION
    )
    with recorder.explain_full_disk():
        articles = DeliveredArticles(project, team_id, [item.article for item in delivered], recorder, tracker)
        for chunk in chunks:
            tracker.report(gettext_noop("Checking"), len(results), len(delivered))
            rule_fields = _get_rule_fields(project)
            analyses = [_analyse_dialogue(project, team_id, item, articles, rule_fields) for item in chunk]
            with tracker.write_transaction():
                lock_project(project.pk)
                chunk_team_id = _get_team_id(project, team_name) if team_name and options.dry_run else team_id
                chunk_results = [
                    _import_dialogue(project, chunk_team_id, item, articles, rule_fields, analysis)
                    for item, analysis in zip(chunk, analyses, strict=True)
                ]
                waiting_count += _record_results(chunk_results, recorder)
            results += chunk_results
        if options.dry_run:
            _add_dry_run_flags(project, delivered, results)
        else:
            _add_template_flags(project, results, tracker)
    counts = count_results(results)
    revised_count = sum(result["outcome"] == "revised" for result in results)
    recorder.finish(counts | ({"revised": revised_count} if revised_count else {}), tracker)
    return {
        "counts": counts,
        "dialogues": results,
        "waiting_for_article_count": waiting_count,
        "ignored_keys": collector.ignored_keys,
        "encoding": get_used_encodings(files),
    }


def _get_rule_fields(project: Project) -> dict[str, Any]:
    """The fields of a new dialogue that say what it is held to. No endpoint of this project wrote in it."""
    settings = RoomSettings.get_for_project(project)
    protocol = ProtocolVersion.store(project.pk, get_protocol(settings).resolve_model(uses_model=False))
    return {"rule_settings": asdict(settings.get_rule_settings()), "protocol": protocol}


def _record_results(results: list[dict[str, Any]], recorder: ImportRecorder) -> int:
    """Returns how many dialogues wait for their article. In a dry run, also rolls the transaction back."""
    created = [result for result in results if result["outcome"] == "new"]
    dialogue_ids = {result["dialogue"] for result in results} - {None}
    created_ids = {result["dialogue"] for result in created}
    recorder.add_ids(created_dialogues=created_ids, repeated_dialogues=dialogue_ids - created_ids)
    pending = Dialogue.objects.filter(id__in=dialogue_ids, state=State.PENDING)
    waiting_count = pending.exclude(article__status=Article.Status.ACCEPTED).count()
    if recorder.dry_run:
        transaction.set_rollback(True)
        for result in created:
            result["dialogue"] = None
    return waiting_count


def _get_size(delivered: CorpusDialogue) -> int:
    return len(delivered.article.text) + sum(len(utterance["text"]) for utterance in delivered.utterances)


def _get_team_id(project: Project, name: str) -> int | None:
    team = get_or_create_team(project, name)
    return team.pk if team else None


def _add_template_flags(project: Project, results: list[dict[str, Any]], tracker: Tracker) -> None:
    """A template shows only once its later copies have been stored."""
    stored = [result for result in results if result["outcome"] in ("new", "revised")]
    flagged_ids = flag_templates(project.pk, [result["dialogue"] for result in stored], tracker)
    for result in stored:
        result["flags"] += [{"kind": Flag.Kind.REPEATED_TEMPLATE.value}] * (result["dialogue"] in flagged_ids)


def _add_dry_run_flags(project: Project, delivered: Sequence[CorpusDialogue], results: list[dict[str, Any]]) -> None:
    """Compares the delivery's dialogues with each other, which the rollbacks prevent."""
    pairs = [pair for pair in zip(delivered, results, strict=True) if pair[1]["outcome"] in ("new", "revised")]
    for index, kind in compare_unstored_dialogues(project.pk, [item.utterances for item, _result in pairs]):
        flags = pairs[index][1]["flags"]
        flags += [{"kind": kind}] * ({"kind": kind} not in flags)


def count_results(results: Iterable[dict[str, Any]]) -> dict[str, int]:
    counts = Counter("ignored" if result["outcome"] == "ignored" else result["status"] for result in results)
    return {key: counts[key] for key in ("pending", "returned", "refused", "ignored")}


def _build_content(delivered: CorpusDialogue) -> DialogueContent:
    records = build_utterance_records(delivered.utterances, composition=delivered.composition)
    return DialogueContent(delivered.scenario.replace("\0", ""), records, metadata=delivered.metadata)


def _analyse_dialogue(
    project: Project,
    team_id: int | None,
    delivered: CorpusDialogue,
    articles: DeliveredArticles,
    rule_fields: dict[str, Any],
) -> ContentAnalysis | None:
    """Analyses `delivered` as `_import_dialogue` will submit it, unless something changes in between."""
    dialogue = project.dialogues.filter(digest=compute_delivery_digest(team_id, delivered.name)).first()
    article = articles.find_article(delivered.article, replaces=_get_returned_article(dialogue))
    if article is None:
        return None
    if dialogue is None:
        dialogue = Dialogue(project=project, article=article, **rule_fields)
    elif _corrects_article(dialogue, article):
        dialogue.article = article
    return analyse_content(dialogue, _build_content(delivered))


def _get_returned_article(dialogue: Dialogue | None) -> Article | None:
    return dialogue.article if dialogue and dialogue.state == State.RETURNED else None


def _import_dialogue(
    project: Project,
    team_id: int | None,
    delivered: CorpusDialogue,
    articles: DeliveredArticles,
    rule_fields: dict[str, Any],
    analysis: ContentAnalysis | None,
) -> dict[str, Any]:
    content = _build_content(delivered)
    digest = compute_delivery_digest(team_id, delivered.name)
    dialogue = project.dialogues.filter(digest=digest).first()
    article = articles.get_article(delivered.article, replaces=_get_returned_article(dialogue))
    if article is None:
        return _build_refused_result(delivered, "not_reserved")
    if dialogue is None:
        namesakes = list(project.dialogues.filter(build_name_filter(project, delivered.name)))
        if any(_is_same_work(namesake, content) for namesake in namesakes):
            return _build_refused_result(delivered, "other_team")
        if conflict := articles.get_reservation_conflict(article, delivered.article):
            return _build_refused_result(delivered, conflict)
        name = f"{delivered.name}-{digest:016x}" if namesakes else delivered.name
        dialogue = create_dialogue(
            project,
            article,
            Dialogue.Origin.DELIVERY,
            name=name,
            digest=digest,
            team_id=team_id,
            goal=delivered.goal or None,
            **rule_fields,
        )
        adjust_slot_count(article.pk, 1)
        outcome = "new"
    elif dialogue.article.text != article.text and not _corrects_article(dialogue, article):
        return _build_refused_result(delivered, "other_article")
    elif not _corrects_article(dialogue, article) and _is_duplicate_content(dialogue, content):
        set_external_authors(dialogue, delivered.authors, replace=False)
        _replace_metadata(dialogue, content)
        return _build_result(delivered, dialogue, dialogue.revision, "ignored")
    elif dialogue.state != State.RETURNED:
        return _build_refused_result(delivered, "not_returned")
    elif _corrects_article(dialogue, article) and (
        conflict := articles.get_reservation_conflict(article, delivered.article)
    ):
        return _build_refused_result(delivered, conflict)
    else:
        outcome = "revised"
        content = content._replace(utterances=carry_over_keys(dialogue.revision.records, content.utterances))
        if _corrects_article(dialogue, article):
            _move_to_article(dialogue, article)
    _add_citations(content, delivered, dialogue)
    set_external_authors(dialogue, delivered.authors)
    store_answers(project.pk, {dialogue.pk: delivered.answers})
    article_violations = (Violation("article"),) if dialogue.article.status == Article.Status.REJECTED else ()
    metadata = dialogue.revision.metadata if outcome == "revised" and not content.metadata else None
    revision = submit_revision(dialogue, content, analysis, extra_violations=article_violations, metadata=metadata)
    return _build_result(delivered, dialogue, revision, outcome)


def _replace_metadata(dialogue: Dialogue, content: DialogueContent) -> None:
    """For a file that is sent again, such as with another `keep_keys`."""
    revision = dialogue.revision
    if content.metadata and len(revision.records) == len(content.utterances):
        revision.metadata = content._replace(utterances=revision.records).get_keyed_metadata()
        revision.save(update_fields=["metadata"])


def _add_citations(content: DialogueContent, delivered: CorpusDialogue, dialogue: Dialogue) -> None:
    """A file that is sent again does not undo a reviewer's corrections."""
    labels = get_labels(dialogue.pk) if delivered.citations else {}
    for index, spans in delivered.citations.items():
        record = content.utterances[index]
        citations = relocate_spans(spans, delivered.article.text, dialogue.article.text)  # it may have been cleaned
        if citations is not None and labels.get(record["key"], [""])[0] != CitationSource.REVIEWER:
            record["citations"] = citations


def _is_same_work(namesake: Dialogue, content: DialogueContent) -> bool:
    """Whether a delivered dialogue comes again under another team, which would be paid for it too."""
    if namesake.origin != Dialogue.Origin.DELIVERY or namesake.state in Dialogue.DROPPED_STATES:
        return False
    stored_texts = {utterance["text"] for utterance in namesake.revision.utterances}
    return 2 * sum(utterance["text"] in stored_texts for utterance in content.utterances) > len(content.utterances)


def _corrects_article(dialogue: Dialogue, article: Article) -> bool:
    """Whether `article` should replace that of a returned `dialogue`. False if its id is merely reused."""
    stored_article = dialogue.article
    is_returned = dialogue.state == State.RETURNED
    if stored_article.text == article.text:  # a copy with a topic can be accepted where the first was not
        return is_returned and stored_article.pk != article.pk and article.status == Article.Status.ACCEPTED
    stored_shingles = hash_shingles(stored_article.text)
    shared_count = int(np.isin(stored_shingles, hash_shingles(article.text)).sum())
    is_completion = len(stored_article.text) < len(article.text) + _MAX_APPENDED_CHARACTERS and 2 * shared_count >= len(
        stored_shingles
    )
    return is_returned and (is_completion or stored_article.status == Article.Status.REJECTED)


def _move_to_article(dialogue: Dialogue, article: Article) -> None:
    adjust_slot_count(dialogue.article_id, -1)
    adjust_slot_count(article.pk, 1)
    reject_if_replaced(dialogue.article, article)
    relocate_labels(dialogue, dialogue.article.text, article.text)
    dialogue.article = article
    dialogue.topic = article.topic
    dialogue.save(update_fields=["article", "topic"])


def _is_duplicate_content(dialogue: Dialogue, content: DialogueContent) -> bool:
    """Returns whether a revision of `dialogue` has exactly this `content`, and sending it again would change nothing.

    It would if the dialogue was returned unread with its batch, or for an article that is no longer rejected.
    """
    revisions = dialogue.revisions.filter(scenario=content.scenario, transcript=dump_transcript(content.utterances))
    latest = revisions.order_by("number").last()
    if latest is None or dialogue.state != State.RETURNED:
        return latest is not None
    violated_rules = {violation["rule"] for violation in latest.violations or ()}
    has_usable_article = "article" in violated_rules and dialogue.article.status != Article.Status.REJECTED
    later_verdicts = Verdict.objects.filter(
        revision__dialogue=dialogue, revision__number__gte=latest.number, in_force=True
    )
    return not (has_usable_article or set(later_verdicts.values_list("basis", flat=True)) == {Verdict.Basis.BATCH})


def _build_result(delivered: CorpusDialogue, dialogue: Dialogue, revision: Revision, outcome: str) -> dict[str, Any]:
    violations: Sequence[dict[str, Any]] = revision.violations or []
    reason = {"reason": dialogue.article.reason}
    return {
        "id": delivered.name,
        "status": dialogue.state,
        "outcome": outcome,
        "dialogue": dialogue.pk,
        "violations": [violation | reason if violation["rule"] == "article" else violation for violation in violations],
        "flags": [{"kind": kind} for kind in dict.fromkeys(revision.flags.values_list("kind", flat=True))],
    }


def _build_refused_result(delivered: CorpusDialogue, outcome: str) -> dict[str, Any]:
    return {
        "id": delivered.name,
        "status": "refused",
        "outcome": outcome,
        "dialogue": None,
        "violations": [],
        "flags": [],
    }


def get_failed_results(results: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    return [result for result in results if result["status"] == "refused" or result["violations"]]
