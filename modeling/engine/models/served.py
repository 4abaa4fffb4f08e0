"""A model behind an OpenAI-compatible server. Each answer is saved as it arrives, so that none is paid for twice."""

import hashlib
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import orjson

from duologue.errors import BadInput
from duologue.text.personal_data import mask_personal_data
from modeling.engine.client import Completion, ModelClient
from modeling.engine.data import Pair
from modeling.engine.messages import Message
from modeling.engine.models import ReplyFunction
from modeling.engine.prompts import PROMPT_VERSION, build_prompt, extract_reply
from modeling.engine.run_context import RunContext

_MAX_CHARACTERS = 20_000
_CHECKPOINT_INTERVAL_SECONDS = 1


def _read_completions(path: Path) -> dict[str, Completion]:
    completions = {}
    for line in path.read_bytes().splitlines() if path.exists() else ():
        with suppress(ValueError):  # a killed process leaves a partial line
            key, *fields = orjson.loads(line)
            completions[key] = Completion(*fields)
    return completions


def _fetch_completions(
    run_context: RunContext, client: ModelClient, prompts_by_key: dict[str, str]
) -> dict[str, Completion]:
    logger = run_context.logger
    path = run_context.output_directory / run_context.settings.resume_file_name
    completions = _read_completions(path)
    keys = [key for key in prompts_by_key if key not in completions]
    logger.log(
        f"Sending {len(keys):,} requests to {run_context.settings.endpoint}; {len(completions):,} answers are saved."
    )
    last_checkpoint_time = time.monotonic()
    for index, completion in client.iter_completions([prompts_by_key[key] for key in keys]):
        completions[keys[index]] = completion
        if completion.status != "rejected":
            with path.open("ab") as file:
                file.write(b"\n" + orjson.dumps([keys[index], *completion]))
        logger.report_progress("replying", len(completions), len(prompts_by_key))
        if time.monotonic() - last_checkpoint_time > _CHECKPOINT_INTERVAL_SECONDS or len(completions) == len(
            prompts_by_key
        ):
            last_checkpoint_time = time.monotonic()
            logger.emit({"checkpoint": len(completions)})
    if client.last_rejection:
        logger.log(f"The server rejected some requests, the last with: {client.last_rejection}")
    return completions


def build(run_context: RunContext) -> ReplyFunction:
    settings, language = run_context.settings, run_context.release.language
    client = ModelClient(settings.endpoint, settings.checkpoint, run_context.connection, settings.max_tokens or 0)
    run_context.record_fields |= {"recipe": {"prompt": PROMPT_VERSION}, "device": settings.endpoint}

    def generate_replies(pairs: Sequence[Pair]) -> list[str]:
        # A release masks its dialogues, but not its articles.
        articles = {
            text: mask_personal_data(text) for text in {pair.article_text for pair in pairs if settings.with_doc}
        }
        pairs = [pair._replace(article_text=articles.get(pair.article_text, "")) for pair in pairs]
        prompts = [
            build_prompt(pair, language, with_doc=settings.with_doc, max_characters=_MAX_CHARACTERS) for pair in pairs
        ]
        keys = [hashlib.sha256(prompt.encode()).hexdigest()[:32] for prompt in prompts]
        completions = _fetch_completions(run_context, client, dict(zip(keys, prompts, strict=True)))
        replies = [extract_reply(completions[key].text, language) for key in keys]
        statuses = Counter(completions[key].status for key in keys)
        if statuses.keys() == {"rejected"}:
            raise BadInput(Message.REQUEST_FAILED % {"endpoint": settings.endpoint, "cause": client.last_rejection})
        run_context.record_fields["usage"] = {
            "requests": len(completions),
            "prompt_tokens": sum(completion.prompt_tokens for completion in completions.values()),
            "completion_tokens": sum(completion.completion_tokens for completion in completions.values()),
            "truncated": statuses["truncated"],
            "refused": statuses["refused"] + statuses["rejected"],
            "empty": replies.count(""),
        }
        return replies

    return generate_replies
