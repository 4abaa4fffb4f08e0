"""The practice room: the project's protocol, shortened, with a scripted partner."""

from dataclasses import replace

from django.utils.translation import gettext as _

from corpus.protocols import CollectionProtocol
from duologue.accounts.models import override_language

PRACTICE_TURNS = 2


def build_practice_protocol(protocol: CollectionProtocol) -> CollectionProtocol:
    """The participant takes a role that people fill, and if possible one that sees the article."""
    speakers = [replace(config.remove_model(), team="") for config in protocol.speakers]
    ranks = [(config.filled_by != "model", config.sees_article) for config in protocol.speakers]
    partner_index = 0 if ranks[1] > ranks[0] else 1
    speakers[partner_index] = replace(speakers[partner_index], filled_by="model", rules=())
    return replace(protocol, speakers=tuple(speakers), min_grounded_turns=0, questionnaire=())


def get_scripted_reply(language: str, utterance_count: int) -> str:
    with override_language(language):
        replies = [
            _("Hello! I am a script, and this room is only practice. Tell me something in your own words."),
            _("Good. A real partner would answer you here. The line above your text says what is still needed."),
            _("When Finish appears, press it, and the real dialogues begin."),
        ]
    return replies[min(utterance_count // 2, len(replies) - 1)]
