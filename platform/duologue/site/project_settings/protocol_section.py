"""Converts between a protocol and its tables in a settings document, and checks that it can be collected with."""

from dataclasses import asdict, replace
from typing import Any, get_type_hints

import orjson
from django.utils.translation import gettext as _

from annotation.rooms.scenarios import GOAL_PLACEHOLDER
from corpus.protocols import PERSON, SPEAKERS, CollectionProtocol, SpeakerConfig
from corpus.questions import Question, check_questions
from duologue.errors import BadInput
from duologue.site.project_settings.documents import Document, get_table, subtract_defaults
from duologue.text.turns import get_text_error
from duologue.typed_values import InvalidValue, check_type, parse_value
from modeling.engine.settings import DEFAULT_KEY_VARIABLE, Connection, normalize_endpoint
from modeling.runs.errors import translate_engine_error

PROTOCOL_RULE_KEYS = ("max_turns", "min_grounded_turns")
ENDPOINT_KEYS = ("endpoint", "model", "key_variable")

_PROTOCOL_KEYS = ("scenario", "scenarios", "goals")


def convert_to_plain(value: Any) -> Any:
    """Turns dataclasses into tables, and tuples into lists."""
    return orjson.loads(orjson.dumps(value, default=asdict, option=orjson.OPT_PASSTHROUGH_DATACLASS))


def dump_questions(questions: tuple[Any, ...], question_type: type = Question) -> list[Document]:
    defaults = convert_to_plain(question_type(text=""))
    return [subtract_defaults(convert_to_plain(question), defaults) for question in questions]


def dump_protocol(protocol: CollectionProtocol) -> Document:
    values = convert_to_plain(protocol)
    return {
        "template": protocol.template,
        "protocol": {name: values[name] for name in _PROTOCOL_KEYS},
        "rules": {name: values[name] for name in PROTOCOL_RULE_KEYS},
        "speakers": dict(zip(SPEAKERS, values["speakers"], strict=True)),
        "questionnaire": dump_questions(protocol.questionnaire),
    }


def parse_protocol(document: Document) -> CollectionProtocol:
    """`document` has every key of `dump_protocol`."""
    types = get_type_hints(CollectionProtocol, include_extras=True)
    table, speakers = get_table(document, "protocol", _PROTOCOL_KEYS), get_table(document, "speakers", SPEAKERS)
    check_type(document["rules"], dict, "rules")
    protocol = CollectionProtocol(
        template=document["template"],
        speakers=tuple(_parse_speaker(speakers[letter], f"speakers.{letter}") for letter in SPEAKERS),
        questionnaire=parse_value(types["questionnaire"], document["questionnaire"], "questionnaire"),
        **{name: parse_value(types[name], table[name], f"protocol.{name}") for name in _PROTOCOL_KEYS},
        **{name: parse_value(types[name], document["rules"][name], f"rules.{name}") for name in PROTOCOL_RULE_KEYS},
    )
    check_questions(protocol.questionnaire, "questionnaire")
    _check_roles(protocol)
    _check_scenarios_and_goals(protocol)
    return protocol


def _parse_speaker(values: Any, key: str) -> SpeakerConfig:
    config: SpeakerConfig = parse_value(SpeakerConfig, values, key)
    if config.must_cite and not config.sees_article:
        raise InvalidValue(f"{key}.must_cite", _("Only a speaker who sees the article can cite it."))
    for name in ("endpoint", "model") if config.filled_by != PERSON else ():
        if not getattr(config, name):
            raise InvalidValue(f"{key}.{name}", _("A model needs the address of its server, and its name there."))
    name = "key_variable"
    try:
        Connection(config.key_variable or DEFAULT_KEY_VARIABLE)
        name = "endpoint"
        return replace(
            config, team=config.team.strip(), endpoint=config.endpoint and normalize_endpoint(config.endpoint)
        )
    except BadInput as error:
        raise InvalidValue(f"{key}.{name}", translate_engine_error(str(error))) from error


def _check_roles(protocol: CollectionProtocol) -> None:
    if not protocol.find_speakers(lambda config: config.filled_by == PERSON):
        raise InvalidValue("speakers.B.filled_by", _("One of the two speakers must be a person."))
    informed_count = len(protocol.find_speakers(lambda config: config.sees_article))
    if not informed_count:
        raise InvalidValue("speakers.B.article_visibility", _("One of the two speakers must see the article."))
    if protocol.max_turns and protocol.min_grounded_turns > informed_count * protocol.max_turns:
        raise InvalidValue("rules.min_grounded_turns", _("The maximum number of turns does not allow so many."))


def _check_scenarios_and_goals(protocol: CollectionProtocol) -> None:
    if protocol.scenario == "assigned" and not protocol.scenarios:
        raise InvalidValue("protocol.scenarios", _("List the scenarios to assign."))
    for name in ("scenarios", "goals"):
        if any(map(get_text_error, getattr(protocol, name))):
            raise InvalidValue(f"protocol.{name}", _("Type something first."))
    visibilities = {config.article_visibility for config in protocol.speakers if config.sees_goal}
    if protocol.goals and not visibilities:
        raise InvalidValue("protocol.goals", _("No speaker sees the goal."))
    allowed_visibilities = {"title": {"article", "title"}, "sentence": {"article"}}
    for name in GOAL_PLACEHOLDER.findall("\n".join(protocol.goals)):
        if name not in allowed_visibilities:
            raise InvalidValue("protocol.goals", _("A goal takes {title} and {sentence}, and no other placeholder."))
        if not visibilities <= allowed_visibilities[name]:
            message = _("With {%(name)s}, the goal would show the article to a speaker who may not see it.")
            raise InvalidValue("protocol.goals", message % {"name": name})
