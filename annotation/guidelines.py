"""Versioned guidelines, which annotators must acknowledge before they start."""

import re
from collections.abc import Mapping

from django.conf import settings
from django.db import transaction
from django.utils import translation
from django.utils.translation import gettext as _

from annotation.models import Acknowledgement, Guidelines, RoomSettings
from annotation.models.settings import RULE_FIELDS
from corpus.models.protocols import get_protocol
from duologue.accounts.audit import Action, record_audit_entry
from duologue.accounts.locks import lock_project
from duologue.accounts.models import Project, User

MAX_GUIDELINES_LENGTH = 20_000
PLACEHOLDERS = [*RULE_FIELDS, "idle_minutes", "resume_hours"]

_PLACEHOLDER = re.compile(r"\{(\w+)\}")


def get_guidelines_texts(project: Project) -> dict[str, str]:
    """Returns the current text for each language code, with its placeholders."""
    return _get_default_texts(project) | get_custom_guidelines(project)


def get_custom_guidelines(project: Project) -> dict[str, str]:
    latest = project.guidelines.order_by("version").last()
    return latest.texts if latest else {}


def render_guidelines(project: Project) -> str:
    """Returns the text in the active language, with the current thresholds in place of the placeholders."""
    texts = get_guidelines_texts(project)
    text = texts.get(translation.get_language() or "", texts[settings.LANGUAGE_CODE])
    room_settings = RoomSettings.get_for_project(project)
    values = {name: f"{getattr(room_settings, name):g}" for name in PLACEHOLDERS}
    return _PLACEHOLDER.sub(lambda match: values.get(match[1], match[0]), text)


def get_guidelines_version(project_id: int) -> int:
    versions = Guidelines.objects.filter(project=project_id).order_by("version")
    return versions.values_list("version", flat=True).last() or 1


@transaction.atomic
def publish_guidelines(*, project: Project, user: User | None, texts: Mapping[str, str]) -> None:
    """Replaces the text of each language in `texts`. A blank text restores the built-in one."""
    lock_project(project.pk)
    default_texts = _get_default_texts(project)
    current_texts = get_guidelines_texts(project)
    new_texts = current_texts | {
        language: text.replace("\r\n", "\n").strip() or default_texts[language] for language, text in texts.items()
    }
    if new_texts != current_texts:
        version = get_guidelines_version(project.pk) + 1
        record_audit_entry(project.pk, user, Action.SETTINGS, "Guidelines", version=version)
        custom_texts = {language: text for language, text in new_texts.items() if text != default_texts[language]}
        project.guidelines.create(version=version, texts=custom_texts)


def acknowledge_guidelines(*, project: Project, user: User, version: int) -> None:
    if version == get_guidelines_version(project.pk):
        Acknowledgement.objects.get_or_create(project=project, user=user, version=version)


def _get_default_texts(project: Project) -> dict[str, str]:
    protocol = get_protocol(RoomSettings.get_for_project(project))
    is_symmetric = all(config.sees_article and not config.role for config in protocol.speakers)
    build_text = _build_default_text if is_symmetric and protocol.scenario == "required" else _build_general_text
    texts = {}
    for language, _name in settings.LANGUAGES:
        with translation.override(language):
            texts[language] = build_text()
    return texts


def _build_general_text() -> str:
    paragraphs = [
        _("You and a partner chat about an article. The room tells you your role and what you may see of it."),
        _("Talk naturally and in your own words. The room shows what is still needed before you can finish."),
        _("Never type real phone numbers, accounts or other personal data."),
    ]
    return "\n\n".join(paragraphs)


def _build_default_text() -> str:
    paragraphs = [
        _("You and a partner read the same news article, and then chat as two people would in daily life."),
        _(
            "1. Say at least %(turns)s turns each, and bring up something from the article. A name or one "
            "detail is enough. Use your own words: copied passages are refused."
        )
        % {"turns": "{min_turns}"},
        _(
            "2. Agree on a scenario first: where you are, and who you are to each other. "
            "Then play those parts to the end."
        ),
        _(
            "3. Talk naturally. Greet each other, make small talk and move on to other subjects whenever "
            "you like, as long as each change of subject is smooth and makes sense."
        ),
        _(
            "Very short replies and repeats of your own words do not count as turns beyond the first few. "
            "Never type real phone numbers, accounts or other personal data."
        ),
    ]
    return "\n\n".join(paragraphs)
