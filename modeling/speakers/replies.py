"""Gets a model speaker's next utterance, or its two candidates, from its endpoint."""

import random
from contextlib import closing

import openai
from django.utils.translation import gettext as _

from annotation.models import Room
from annotation.rooms.state import RoomState
from corpus.article_visibility import redact_article
from corpus.protocols import SpeakerConfig
from corpus.releases.chat import OPENING_REQUEST, build_history
from duologue.accounts.models import override_language
from duologue.errors import BadInput
from duologue.text.personal_data import mask_personal_data
from duologue.text.sentences import find_sentence_spans
from duologue.text.turns import MAX_TEXT_LENGTH, get_text_error
from modeling.engine.client import Completion, ModelClient
from modeling.engine.prompts import collapse_whitespace
from modeling.engine.settings import DEFAULT_KEY_VARIABLE, DEFAULT_MAX_TOKENS, Connection

SPARE_REQUESTS = 2  # for answers that are unusable

_TEMPERATURE = 0.8  # so that candidates, and repeated attempts, differ


class ModelFailure(Exception):
    """`cause` is a code for which the room has a message. The text is for admins: it may quote the prompt."""

    def __init__(self, cause: str, details: str) -> None:
        super().__init__(details)
        self.cause = cause


def build_messages(room: Room, state: RoomState) -> list[dict[str, str]]:
    """The model gets what a person in its role would see, with personal data masked."""
    speaker = state.rules.protocol.model_speaker
    config = state.rules.protocol.get_speaker(speaker)
    with override_language(room.project.language):
        parts = {
            _("Your role"): " ".join(filter(None, (config.role, config.instructions))),
            _("Scenario"): state.scenario,
            _("Goal"): room.goal if config.sees_goal else "",
            _("Article"): redact_article(room.article, config.article_visibility).full_text,
        }
        prompt = config.prompt or _(
            "You are chatting with a person. Reply with one short, natural turn in your own words."
        )
        system_prompt = "\n\n".join([prompt, *(f"{heading}: {text}" for heading, text in parts.items() if text)])
        history = build_history(state.get_utterances(), speaker, _(OPENING_REQUEST))
    messages = [{"role": "system", "content": system_prompt}, *history]
    return [message | {"content": mask_personal_data(message["content"])} for message in messages]


def extract_text(completion: Completion) -> str:
    """An answer that is too long, or was cut off, ends with its last whole sentence, if it has one."""
    text = collapse_whitespace(completion.text)
    if len(text) <= MAX_TEXT_LENGTH and completion.status == "complete":
        return text
    spans = find_sentence_spans(text[:MAX_TEXT_LENGTH])
    return text[: (spans[:-1] or spans)[-1][1]] if spans and completion.status != "refused" else ""


def _get_cause(error: BaseException | None) -> str:
    if isinstance(error, openai.APIConnectionError):
        return "timeout" if isinstance(error, openai.APITimeoutError) else "unreachable"
    return "key" if isinstance(error, openai.AuthenticationError | openai.PermissionDeniedError | None) else "rejected"


def _create_client(config: SpeakerConfig) -> ModelClient:
    connection = Connection(config.key_variable or DEFAULT_KEY_VARIABLE)
    return ModelClient(
        config.endpoint,
        config.model,
        connection,
        DEFAULT_MAX_TOKENS,
        temperature=_TEMPERATURE,
        timeout_seconds=config.timeout_seconds,
        max_retries=1,
    )


def _is_usable(state: RoomState, text: str) -> bool:
    rules = state.rules
    is_checked = rules.applies("repetition", rules.protocol.model_speaker)
    return not get_text_error(text) and not (is_checked and rules.find_copied_spans(text, rules.tokenize(text)))


def fetch_replies(room: Room, state: RoomState, config: SpeakerConfig) -> list[str]:
    """Returns up to `config.candidate_count` different texts, in random order."""
    messages = build_messages(room, state)
    texts: list[str] = []
    try:
        with closing(_create_client(config)) as client:
            for _attempt in range(config.candidate_count + SPARE_REQUESTS):
                completion = client.complete_messages(messages)
                if completion.status == "rejected":
                    raise ModelFailure("rejected", client.last_rejection)
                if (text := extract_text(completion)) not in texts and _is_usable(state, text):
                    texts.append(text)
                if len(texts) == config.candidate_count:
                    break
    except BadInput as error:
        raise ModelFailure(_get_cause(error.__cause__), str(error)) from error
    if not texts:
        raise ModelFailure("unusable", f"No usable answer from {config.model}. The last was {completion.text[:200]!r}.")
    return random.sample(texts, len(texts))
