"""A project's settings as one document: reading it, exporting what differs from the template, and applying it."""

from dataclasses import replace
from typing import Annotated, Any, Literal

from django.conf import settings as django_settings
from django.db import transaction
from django.utils.translation import gettext as _

from annotation.crowd.consent import publish_consent
from annotation.forms import ROOM_FIELDS, ReviewSettingsForm
from annotation.guidelines import MAX_GUIDELINES_LENGTH, get_custom_guidelines, publish_guidelines
from annotation.models import CrowdSettings, PaySettings, ReviewSettings, RoomSettings
from annotation.models.settings import RULE_FIELDS
from annotation.protocol_templates import TEMPLATE_LABELS, build_template
from corpus.articles.refilter import refilter_articles
from corpus.articles.settings import (
    ALLOCATION_KEYS,
    export_article_settings,
    get_default_article_settings,
    save_article_changes,
    validate_article_settings,
)
from corpus.jobs import APPLY_FILTER
from corpus.languages import set_project_language
from corpus.models import ArticleSettings
from corpus.models.protocols import ProtocolVersion, get_protocol
from duologue.accounts.audit import Action, record_audit_entry
from duologue.accounts.locks import lock_project
from duologue.accounts.members import get_or_create_team
from duologue.accounts.models import Language, Project, User
from duologue.errors import BadInput
from duologue.jobs.services import enqueue_job
from duologue.site.project_settings.crowd_section import (
    CROWD_DEFAULTS,
    CROWD_FIELDS,
    read_crowd_tables,
    set_crowd_questions,
    set_team_rates,
)
from duologue.site.project_settings.documents import (
    Document,
    get_table,
    iter_changes,
    merge_documents,
    subtract_defaults,
)
from duologue.site.project_settings.model_sections import ModelSection
from duologue.site.project_settings.protocol_section import (
    ENDPOINT_KEYS,
    PROTOCOL_RULE_KEYS,
    dump_protocol,
    parse_protocol,
)
from duologue.tracker import Tracker
from duologue.typed_values import Bounds, InvalidValue, check_keys, check_type, parse_value
from modeling.models import LeaderboardSettings

_RULES = ModelSection("rules", RoomSettings, RULE_FIELDS)
_MODEL_SECTIONS = (
    _RULES,
    ModelSection("pairing", RoomSettings, ROOM_FIELDS),
    ModelSection("review", ReviewSettings, ReviewSettingsForm.Meta.fields),
    ModelSection("pay", PaySettings, ("rate", "currency")),
    ModelSection("crowd", CrowdSettings, CROWD_FIELDS),
    ModelSection("leaderboard", LeaderboardSettings, ("primary_metric",)),
)


def read_settings(project: Project) -> Document:
    document = {"language": project.language, **dump_protocol(get_protocol(RoomSettings.get_for_project(project)))}
    document = merge_documents(document, {section.name: section.read(project) for section in _MODEL_SECTIONS})
    document |= read_crowd_tables(project)
    return document | {"articles": export_article_settings(project), "guidelines": get_custom_guidelines(project)}


def _get_template_settings(template: str, language: str) -> Document:
    protocol, min_turns = build_template(template, language)
    return merge_documents(dump_protocol(protocol), {"rules": {"min_turns": min_turns}})


def export_settings(project: Project) -> Document:
    """The template's name, and what differs from it."""
    document = read_settings(project)
    defaults = {
        "language": Language.CHINESE,
        "articles": get_default_article_settings(project.language),
        "guidelines": {},
    }
    defaults |= CROWD_DEFAULTS | {section.name: section.get_defaults() for section in _MODEL_SECTIONS}
    defaults = merge_documents(defaults, _get_template_settings(document["template"], project.language))
    return {"template": document["template"]} | subtract_defaults(document, defaults)


def apply_settings(
    *, project: Project, document: Any, actor: User | None, dry_run: bool = False, tracker: Tracker | None = None
) -> dict[str, Any]:
    """Returns `from` and `to` for each changed key. An `actor` of None is the command line.

    Stored articles are filtered again by a job or, with a `tracker`, before this returns.
    """
    with transaction.atomic():
        changes = _write_settings(project, document, actor)
        article_keys = {key.split(".")[1] for key in changes if key.startswith("articles.")}
        needs_refilter = not dry_run and article_keys.difference(ALLOCATION_KEYS) and project.articles.exists()
        if needs_refilter and not tracker:
            enqueue_job(APPLY_FILTER, project=project, user=actor, changes={})
        if dry_run:
            transaction.set_rollback(True)
    if needs_refilter and tracker:
        refilter_articles(ArticleSettings.get_for_project(project), tracker, apply=True)
    return changes


def _write_settings(project: Project, document: Any, actor: User | None) -> dict[str, Any]:
    lock_project(project.pk)
    project = Project.objects.get(pk=project.pk)
    before = read_settings(project)
    check_type(document, dict, "settings")
    check_keys(document, before)
    _set_language(project, document.get("language", project.language), actor)
    template = parse_value(Literal[*TEMPLATE_LABELS], document.get("template", before["template"]), "template")
    template_settings = _get_template_settings(template, project.language)
    if template == before["template"]:  # the template's texts follow the language, unless they were changed
        old_defaults = _get_template_settings(template, before["language"])
        current = {name: before[name] for name in old_defaults}
        template_settings = merge_documents(template_settings, subtract_defaults(current, old_defaults))
    document = merge_documents(template_settings, document)
    for section in _MODEL_SECTIONS:
        extra_keys = PROTOCOL_RULE_KEYS if section is _RULES else ()
        section.write(project, get_table(document, section.name, [*section.field_names, *extra_keys]), actor)
    _set_protocol(project, document, actor)
    publish_guidelines(project=project, user=actor, texts=_parse_texts(document, "guidelines"))
    publish_consent(project_id=project.pk, actor=actor, texts=_parse_texts(document, "consent"))
    set_crowd_questions(project, document, actor)
    set_team_rates(project, document.get("team_rates", {}), actor)
    _set_article_settings(project, get_table(document, "articles", before["articles"]), actor)
    return dict(iter_changes(before, read_settings(project)))


def _set_article_settings(project: Project, values: Document, actor: User | None) -> None:
    try:
        changes = validate_article_settings(project, values) if values else {}
    except BadInput as error:
        raise BadInput(f"articles.{error}") from error
    if changes:
        save_article_changes(project, changes, actor)


def _set_language(project: Project, language: Any, actor: User | None) -> None:
    if parse_value(Literal[*Language.values], language, "language") != project.language:
        if project.articles.exists():
            raise InvalidValue("language", _("The project has articles in another language."))
        change = {"from": project.language, "to": language}
        record_audit_entry(project.pk, actor, Action.SETTINGS, "Project", language=change)
        set_project_language(project, language)


def _set_protocol(project: Project, document: Document, actor: User | None) -> None:
    settings = RoomSettings.get_for_project(project)
    old_protocol, protocol = get_protocol(settings), parse_protocol(document)
    if 0 < protocol.max_turns < settings.min_turns:
        raise InvalidValue("rules.max_turns", _("It is below the turns needed from each speaker."))
    if protocol == old_protocol:
        return
    if actor and not actor.is_site_admin:
        old_endpoints = {tuple(getattr(config, name) for name in ENDPOINT_KEYS) for config in old_protocol.speakers}
        for config in protocol.speakers:
            if config.endpoint and tuple(getattr(config, name) for name in ENDPOINT_KEYS) not in old_endpoints:
                raise BadInput(_("Only a site admin can name a model, its address or its key."))
    speakers = [
        replace(config, team=str(get_or_create_team(project, config.team) or "")) for config in protocol.speakers
    ]
    protocol = replace(protocol, speakers=tuple(speakers))
    changes = dict(iter_changes(dump_protocol(old_protocol), dump_protocol(protocol)))
    record_audit_entry(project.pk, actor, Action.SETTINGS, "Protocol", **changes)
    settings.protocol = ProtocolVersion.store(project.pk, protocol)
    settings.save(update_fields=["protocol"])


def _parse_texts(document: Document, name: str) -> dict[str, str]:
    return {
        language: parse_value(Annotated[str, Bounds(0, MAX_GUIDELINES_LENGTH)], text, f"{name}.{language}")
        for language, text in get_table(document, name, dict(django_settings.LANGUAGES)).items()
    }
