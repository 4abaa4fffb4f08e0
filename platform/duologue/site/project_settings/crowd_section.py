"""The parts of a settings document on crowds and pay that are no plain columns."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Annotated, Any

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from annotation.crowd.consent import get_consent_row
from annotation.ledger import get_team_rates
from annotation.models import CrowdSettings, TeamRate
from corpus.questions import MAX_QUESTIONS, Question, QuizQuestion, check_questions, check_quiz
from duologue.accounts.audit import Action, record_audit_entry, save_settings
from duologue.accounts.members import get_or_create_team
from duologue.accounts.models import Project, User
from duologue.errors import BadInput
from duologue.site.project_settings.documents import Document, iter_changes
from duologue.site.project_settings.protocol_section import dump_questions
from duologue.typed_values import Bounds, InvalidValue, check_type, parse_value

CROWD_FIELDS = (
    "dialogues_to_finish", "max_wait_seconds", "wait_rate", "idle_seconds", "pass_percent", "max_attempts",
    "has_practice_room",
)  # fmt: skip
CROWD_DEFAULTS: Document = {"quiz": [], "final_questionnaire": [], "consent": {}, "team_rates": {}}


def _read_team_rates(project: Project) -> dict[str, float]:
    rates = get_team_rates(project.pk)
    return {team.name: float(rates[team.pk]) for team in project.teams.all() if team.pk in rates}


def read_crowd_tables(project: Project) -> Document:
    settings = CrowdSettings.get_for_project(project.pk)
    return {
        "quiz": settings.quiz,
        "final_questionnaire": settings.final_questionnaire,
        "consent": get_consent_row(project.pk).texts,
        "team_rates": _read_team_rates(project),
    }


def set_crowd_questions(project: Project, document: Mapping[str, Any], actor: User | None) -> None:
    settings = CrowdSettings.objects.get_or_create(project=project)[0]
    kinds: dict[str, tuple[Any, Any]] = {
        "quiz": (QuizQuestion, check_quiz),
        "final_questionnaire": (Question, check_questions),
    }
    for key, (question_type, check) in kinds.items():
        if key in document:
            questions = parse_value(Annotated[tuple[question_type, ...], Bounds(0, MAX_QUESTIONS)], document[key], key)  # type: ignore[valid-type]
            check(questions, key)
            setattr(settings, key, dump_questions(questions, question_type))
    save_settings(settings, list(kinds), actor)


def set_team_rates(project: Project, rates_by_team: Any, actor: User | None) -> None:
    """A rate of "" gives the team the project's rate again."""
    check_type(rates_by_team, dict, "team_rates")
    before = _read_team_rates(project)
    for name, rate in rates_by_team.items():
        key = f"team_rates.{name}"
        check_type(rate, str if rate == "" else float, key)
        try:
            if not (team := get_or_create_team(project, name)):
                raise BadInput(_("A name has at most 80 visible characters."))
            TeamRate.objects.filter(team=team).delete()
            if rate != "":
                TeamRate.objects.create(
                    team=team, rate=TeamRate._meta.get_field("rate").clean(Decimal(str(rate)), None)
                )
        except (ValidationError, BadInput) as error:
            raise InvalidValue(key, error.messages[0] if isinstance(error, ValidationError) else error) from error
    if changes := dict(iter_changes(before, _read_team_rates(project))):
        record_audit_entry(project.pk, actor, Action.SETTINGS, "TeamRate", rate=changes)
