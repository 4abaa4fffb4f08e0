"""A room's scenario and goal: those that it is assigned, and suggestions in the project's language."""

import math
import random
import re

from django.utils import translation
from django.utils.translation import gettext_noop

from annotation.models import Room
from corpus.models.protocols import get_protocol
from corpus.protocols import CollectionProtocol
from duologue.accounts.models import Project, override_language
from duologue.text.sentences import find_sentence_spans

GOAL_PLACEHOLDER = re.compile(r"\{(\w+)\}")

_SUGGESTION_COUNT = 4
_MAX_QUOTED_LENGTH = 300
_GENERAL_SCENARIOS = [
    gettext_noop("Two colleagues queue for lunch in the canteen."),
    gettext_noop("Two old friends run into each other on the underground."),
    gettext_noop("Two roommates tidy their room on a Sunday."),
    gettext_noop("Two neighbours wait for a slow lift."),
    gettext_noop("A couple cook dinner at home."),
    gettext_noop("Two strangers sit side by side on a long train ride."),
]
_SCENARIOS_BY_TOPIC = {
    "sports": [
        gettext_noop("Two classmates rest beside the basketball court."),
        gettext_noop("Two friends warm up at the gym."),
        gettext_noop("A father and his son wait for a match to start on television."),
    ],
    "entertainment": [
        gettext_noop("Two friends wait in the cinema's lobby."),
        gettext_noop("Two sisters choose a programme to watch."),
        gettext_noop("A hairdresser chats with a regular customer."),
    ],
    "technology": [
        gettext_noop("Two friends look around a phone shop."),
        gettext_noop("Two colleagues wait for a computer to update."),
        gettext_noop("A student helps an uncle set up a new phone."),
    ],
    "games": [
        gettext_noop("Two roommates wait for a game to download."),
        gettext_noop("Two cousins meet at a family dinner."),
    ],
    "education": [
        gettext_noop("Two parents wait at the school gate."),
        gettext_noop("Two students walk back from the library."),
    ],
    "health": [
        gettext_noop("Two neighbours take a morning walk in the park."),
        gettext_noop("Two colleagues wait for their yearly check-up."),
    ],
}


def suggest_scenarios(room: Room) -> list[str]:
    rng = random.Random(room.pk)
    if own_scenarios := get_protocol(room).scenarios:
        return rng.sample(own_scenarios, min(_SUGGESTION_COUNT, len(own_scenarios)))
    topic_scenarios = _SCENARIOS_BY_TOPIC.get(room.article.topic, [])
    suggestions = rng.sample(topic_scenarios, min(2, len(topic_scenarios)))
    suggestions += rng.sample(_GENERAL_SCENARIOS, _SUGGESTION_COUNT)
    with override_language(room.project.language):
        return [translation.gettext(scenario) for scenario in suggestions[:_SUGGESTION_COUNT]]


def _fill_goal(goal: str, project: Project, article_id: int) -> str:
    """`{sentence}` is a sentence of the article's longer half, so that it is a fact and no caption."""
    article = project.articles.get(pk=article_id)
    sentences = sorted((article.text[start:end] for start, end in find_sentence_spans(article.text)), key=len)
    sentence = random.choice(sentences[len(sentences) // 2 :] or [""])
    values = {"title": article.title, "sentence": sentence}
    return GOAL_PLACEHOLDER.sub(lambda match: values.get(match[1], match[0])[:_MAX_QUOTED_LENGTH], goal)


def assign_scenario_and_goal(project: Project, protocol: CollectionProtocol, article_id: int) -> dict[str, str]:
    """Returns the fields of a new room. Rooms take each list's items in turn, so that all are used equally."""
    fields = {}
    scenarios = protocol.scenarios if protocol.scenario == "assigned" else ()
    room_count = project.rooms.count() if scenarios or protocol.goals else 0
    if scenarios:
        fields["assigned_scenario"] = scenarios[room_count % len(scenarios)]
    if protocol.goals:
        # The offset changes after each common period, so that every scenario meets every goal.
        offset = room_count // math.lcm(len(scenarios) or 1, len(protocol.goals)) if scenarios else 0
        fields["goal"] = _fill_goal(protocol.goals[(room_count + offset) % len(protocol.goals)], project, article_id)
    return fields
