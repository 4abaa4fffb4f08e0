"""The client for OpenAI-compatible servers, which runs, model raters and model speakers share."""

import os
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import httpx2
import openai
import orjson

from duologue.errors import BadInput
from modeling.engine.messages import Message
from modeling.engine.prompts import remove_reasoning
from modeling.engine.settings import DEFAULT_KEY_VARIABLE, Connection

MAX_RETRIES = 8  # with the library's backoff, about 45 s in all
TIMEOUT_SECONDS = 300
MAX_RESPONSE_BYTES = 2_000_000

_CONNECT_TIMEOUT_SECONDS = 10
_REJECTIONS_PER_CHECK = 20  # in a row
_PROBE_PROMPT = "Say OK."
_SENT_HEADERS = {"host", "accept", "content-type", "content-length", "user-agent"}


class Completion(NamedTuple):
    text: str  # without reasoning
    status: str  # "complete", "truncated", "refused" by the model, or "rejected" by the server and so not paid for
    prompt_tokens: int = 0
    completion_tokens: int = 0


class _UnusableResponseError(openai.OpenAIError):
    """The library does not retry its own errors."""


class _LimitedStream(httpx2.SyncByteStream):
    def __init__(self, stream: Any, timeout_seconds: float) -> None:
        self._stream = stream
        self._timeout_seconds = timeout_seconds

    def __iter__(self) -> Iterator[bytes]:
        size, deadline = 0, time.monotonic() + self._timeout_seconds
        for chunk in self._stream:
            size += len(chunk)
            if size > MAX_RESPONSE_BYTES or time.monotonic() > deadline:
                raise _UnusableResponseError(f"over {MAX_RESPONSE_BYTES:,} bytes or {self._timeout_seconds} seconds")
            yield chunk

    def close(self) -> None:
        self._stream.close()


def _limit_response(timeout_seconds: float, response: httpx2.Response) -> None:
    if response.headers.get("content-encoding", "identity") != "identity":  # it could expand past the limit
        raise _UnusableResponseError("it is compressed, despite Accept-Encoding: identity")
    response.stream = _LimitedStream(response.stream, timeout_seconds)


def _parse_completion(content: bytes) -> Completion:
    body = orjson.loads(content)
    choice, usage = body["choices"][0], body.get("usage") or {}
    text = choice["message"].get("content") or ""
    if isinstance(text, list):
        text = "".join(part["text"] for part in text if part["type"] == "text")
    status = {"length": "truncated", "content_filter": "refused"}.get(choice.get("finish_reason"), "complete")
    token_counts = (int(usage.get(key) or 0) for key in ("prompt_tokens", "completion_tokens"))
    status = "refused" if choice["message"].get("refusal") else status
    return Completion(remove_reasoning(text.replace("\0", "")), status, *token_counts)


class ModelClient:
    def __init__(
        self,
        endpoint: str,
        model: str,
        connection: Connection,
        max_tokens: int,
        *,
        temperature: float = 0,
        timeout_seconds: float | None = None,
        max_retries: int | None = None,
    ) -> None:
        timeout_seconds = timeout_seconds or TIMEOUT_SECONDS
        self.last_rejection = ""
        self._has_succeeded = False
        self._failure: BaseException | None = None
        self._model = model
        self._concurrency = connection.concurrency
        self._parameters: dict[str, Any] = {"model": model, "temperature": temperature, "max_tokens": max_tokens}
        self._message_fields = {"endpoint": endpoint, "model": model, "variable": connection.key_variable}
        self._key = os.environ.get(connection.key_variable, "").strip()
        if not (
            self._key.isascii()
            and self._key.isprintable()
            and (self._key or connection.key_variable == DEFAULT_KEY_VARIABLE)
        ):
            raise BadInput(Message.MISSING_KEY % self._message_fields)
        http_client = httpx2.Client(
            event_hooks={"request": [self._set_headers], "response": [partial(_limit_response, timeout_seconds)]},
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=None),
        )
        timeout = httpx2.Timeout(timeout_seconds, connect=min(_CONNECT_TIMEOUT_SECONDS, timeout_seconds))
        self._client = openai.OpenAI(
            base_url=endpoint,
            api_key="unused",
            http_client=http_client,
            timeout=timeout,
            max_retries=MAX_RETRIES if max_retries is None else max_retries,
        )

    def _set_headers(self, request: httpx2.Request) -> None:
        """The library would add what OPENAI_* variables hold, which is not meant for this host."""
        for name in request.headers.keys() - _SENT_HEADERS:
            del request.headers[name]
        request.headers["Accept-Encoding"] = "identity"
        if self._key:
            request.headers["Authorization"] = f"Bearer {self._key}"

    def _describe_error(self, error: Exception) -> str:
        cause = str(error.__cause__ or error)
        if isinstance(error, openai.APIStatusError):
            details = error.body.get("message", error.body) if isinstance(error.body, dict) else error.body
            cause = f"HTTP {error.status_code} {error.response.headers.get('location') or details or ''}"
        return " ".join((cause.replace(self._key, "***") if self._key else cause).split())[:300]

    def _build_error(self, error: Exception) -> BadInput:
        message = Message.REQUEST_FAILED
        if isinstance(error, openai.APIConnectionError):
            message = Message.UNREACHABLE
        elif isinstance(error, openai.AuthenticationError | openai.PermissionDeniedError):
            message = Message.WRONG_KEY
        elif isinstance(error, openai.NotFoundError):
            message = Message.NOT_FOUND
        return BadInput(message % (self._message_fields | {"cause": self._describe_error(error)}))

    def _check_server(self) -> None:
        """Fails without retries on a wrong address. A server with one model, like llama.cpp, answers to any name."""
        options: Any = {"max_retries": 0, "timeout": 2 * _CONNECT_TIMEOUT_SECONDS}
        try:
            response = self._client.get("/models", cast_to=httpx2.Response, options=options)
            names = [str(row["id"]) for row in orjson.loads(response.content)["data"]]
        except openai.APIConnectionError as error:
            raise self._build_error(error) from error
        except (openai.OpenAIError, ValueError, KeyError, TypeError):
            return  # not every server lists its models
        if len(names) == 1 and self._model.casefold() not in names[0].casefold():
            raise BadInput(Message.WRONG_MODEL % (self._message_fields | {"known": names[0][:200]}))

    def _drop_parameter(self, name: str | None) -> bool:
        """Hosted reasoning models refuse `temperature`, and have another name for `max_tokens`."""
        if name not in ("temperature", "max_tokens") or name not in self._parameters:
            return False
        renamed = {"max_completion_tokens": self._parameters[name]} if name == "max_tokens" else {}
        self._parameters = {key: value for key, value in self._parameters.items() if key != name} | renamed
        return True

    def _complete(self, prompt: str) -> Completion:
        return self.complete_messages([{"role": "user", "content": prompt}])

    def close(self) -> None:
        self._client.close()

    def complete_messages(self, messages: Sequence[dict[str, str]]) -> Completion:
        """A failure raises `BadInput`, with the library's error as its cause."""
        body = self._parameters | {"messages": messages}
        try:
            # Not `chat.completions.create`, whose conversions take longer than the rest of a request.
            response = self._client.post("/chat/completions", body=body, cast_to=httpx2.Response)
        except openai.OpenAIError as error:
            if not isinstance(error, openai.APIStatusError) or error.status_code not in (400, 413, 422):
                raise self._build_error(error) from error
            if str(error.code).startswith("unsupported") and self._drop_parameter(error.param):
                return self.complete_messages(messages)
            self.last_rejection = self._describe_error(error)  # such as a content filter, or a prompt that is too long
            return Completion("", "rejected")
        try:
            return _parse_completion(response.content)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise self._build_error(ValueError(f"no chat completion in {response.text[:1000]!r}")) from error

    def _check_acceptance(self) -> None:
        """Tells a server that rejects every request, as for lack of credit, from one that rejects some prompts."""
        if self._complete(_PROBE_PROMPT).status == "rejected":
            raise self._build_error(ValueError(self.last_rejection))
        self._has_succeeded = True

    def stop(self, cause: BaseException) -> None:
        """`iter_completions` then sends nothing more, yields what is in flight and so paid for, and raises `cause`."""
        self._failure = self._failure or cause

    def _iter_attempts(self, prompts_by_index: dict[int, str]) -> Iterator[tuple[int, Completion]]:
        unsent = iter(prompts_by_index.items())
        in_flight: dict[Future[Completion], int] = {}
        rejection_count = 0
        executor = ThreadPoolExecutor(self._concurrency)
        try:
            while True:
                # One request at a time, until the settings have proved to be right.
                free_count = 0 if self._failure else (self._concurrency if self._has_succeeded else 1) - len(in_flight)
                in_flight |= {
                    executor.submit(self._complete, text): index for index, text in islice(unsent, free_count)
                }
                if not in_flight:
                    break
                try:
                    for future in wait(in_flight, return_when=FIRST_COMPLETED).done:
                        index, completion = in_flight.pop(future), future.result()
                        rejection_count = rejection_count + 1 if completion.status == "rejected" else 0
                        self._has_succeeded |= not rejection_count
                        yield index, completion
                    if rejection_count >= (_REJECTIONS_PER_CHECK if self._has_succeeded else 1):
                        rejection_count = 0
                        self._check_acceptance()
                except (BadInput, KeyboardInterrupt) as error:
                    if isinstance(self._failure, KeyboardInterrupt) and isinstance(error, KeyboardInterrupt):
                        raise
                    self.stop(error)
        finally:
            executor.shutdown(wait=False)
        if self._failure:
            raise self._failure

    def iter_completions(self, prompts: Sequence[str]) -> Iterator[tuple[int, Completion]]:
        """Yields each prompt's index as it finishes. A rejected one costs nothing, so it is tried once more."""
        self._failure = None
        if prompts:
            self._check_server()
        rejected_prompts = {}
        for index, completion in self._iter_attempts(dict(enumerate(prompts))):
            if completion.status == "rejected":
                rejected_prompts[index] = prompts[index]
            else:
                yield index, completion
        if rejected_prompts:
            self._check_acceptance()
            yield from self._iter_attempts(rejected_prompts)
