"""The protocols of well-known corpora, from which a project starts."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from annotation.thresholds import RuleSettings
from corpus.protocols import DEFAULT_PROTOCOL, CollectionProtocol, SpeakerConfig
from corpus.questions import Question
from duologue.accounts.models import override_language

TEMPLATE_LABELS = {
    "naturalconv": gettext_lazy("NaturalConv: both read the article, and agree on a scenario"),
    "wizard": gettext_lazy("Wizard of Wikipedia: an expert cites the article to an apprentice"),
    "cmu-dog": gettext_lazy("CMU DoG: one or both have read the article"),
    "duconv": gettext_lazy("DuConv: a leader steers toward a goal"),
}


class ProtocolTemplate(NamedTuple):
    protocol: CollectionProtocol
    min_turns: int


def _build_wizard() -> ProtocolTemplate:
    expert = SpeakerConfig(
        role=_("Expert"),
        instructions=_("Your partner sees only the title. Tell them about it, and cite what each turn draws on."),
        rules=("turns", "perfunctory", "repetition"),
        must_cite=True,
    )
    apprentice = SpeakerConfig(
        role=_("Apprentice"),
        instructions=_("You are curious about this subject. Ask your partner, and say what you think."),
        article_visibility="title",
        rules=("turns", "perfunctory"),
    )
    return ProtocolTemplate(CollectionProtocol(speakers=(apprentice, expert), scenario="none", min_grounded_turns=2), 4)


def _build_cmu_dog() -> ProtocolTemplate:
    reader = SpeakerConfig(
        role=_("Reader"), instructions=_("Discuss the article, and say whether you recommend its subject.")
    )
    listener = SpeakerConfig(
        role=_("Listener"),
        instructions=_("Find out enough from your partner to form your own opinion."),
        article_visibility="title",
    )
    questionnaire = (Question(_("How good was the conversation? 1 is poor, 5 is excellent.")),)
    return ProtocolTemplate(
        CollectionProtocol(speakers=(listener, reader), scenario="none", questionnaire=questionnaire), 6
    )


def _build_duconv() -> ProtocolTemplate:
    leader = SpeakerConfig(role=_("Leader"), instructions=_("Lead the talk to your goal, step by step and naturally."))
    follower = SpeakerConfig(
        role=_("Follower"),
        instructions=_("Follow where your partner leads, and respond naturally."),
        article_visibility="none",
        rules=("turns", "perfunctory"),
        sees_goal=False,
    )
    protocol = CollectionProtocol(
        speakers=(leader, follower),
        scenario="none",
        goals=(_("Bring the talk to this fact: {sentence}"),),
        questionnaire=(
            Question(_("Did you reach the goal?"), "choice", (_("yes"), _("partly"), _("no")), speaker="A"),
        ),
    )
    return ProtocolTemplate(protocol, 4)


_BUILDERS: dict[str, Callable[[], ProtocolTemplate]] = {
    "naturalconv": lambda: ProtocolTemplate(DEFAULT_PROTOCOL, RuleSettings.min_turns),
    "wizard": _build_wizard,
    "cmu-dog": _build_cmu_dog,
    "duconv": _build_duconv,
}


def build_template(name: str, language: str) -> ProtocolTemplate:
    with override_language(language):
        protocol, min_turns = _BUILDERS[name]()
    return ProtocolTemplate(replace(protocol, template=name), min_turns)
