"""Loads pretrained models from Hugging Face or a local directory. Only weights and tokenizers are read."""

import io
import json
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from duologue.errors import BadInput
from modeling.engine.messages import Message
from modeling.engine.run_logger import RunLogger

METADATA_TIMEOUT_SECONDS = 20

_DATA_FILE_PATTERNS = ["*.json", "*.txt", "*.jinja", "*.model"]
_SAFETY_OPTIONS = {"trust_remote_code": False, "local_files_only": True}
_MAX_TIMEOUT_SECONDS = 600
_download_logger: ContextVar[RunLogger | None] = ContextVar("download_logger", default=None)


class BertSpec(NamedTuple):
    name: str
    scoring_layer: int


def get_bert_spec(language: str) -> BertSpec:
    default = (
        BertSpec("google-bert/bert-base-chinese", 8)
        if language == "zh"
        else BertSpec("google-bert/bert-base-uncased", 9)
    )
    return default._replace(name=os.environ.get(f"DUOLOGUE_BERT_{language.upper()}") or default.name)


@contextmanager
def report_downloads(logger: RunLogger) -> Iterator[None]:
    """Reports the progress of each download in the block to `logger`, in megabytes."""
    token = _download_logger.set(logger)
    try:
        yield
    finally:
        _download_logger.reset(token)


def _build_progress_class(logger: RunLogger | None) -> Any:
    from tqdm import tqdm

    class DownloadProgress(tqdm):
        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, **options | {"file": io.StringIO(), "disable": False})

        def display(self, *args: Any, **options: Any) -> None:
            if logger and self.unit == "B" and self.n:
                logger.report_progress("downloading", int(self.n) // 10**6, int(self.total or 0) // 10**6)

    return DownloadProgress


def fetch_bert_directory(language: str) -> Path:
    return fetch_model_directory(get_bert_spec(language).name, override_variable=f"DUOLOGUE_BERT_{language.upper()}")


def fetch_model_directory(
    name: str, override_variable: str = "", revision: str | None = None, with_weights: bool = True
) -> Path:
    """A downloaded model's directory is named after its commit. `revision` is ignored for a local directory."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import disable_progress_bars

    directory = Path(name).expanduser()
    if directory.is_dir():
        return directory
    disable_progress_bars()
    _set_hub_timeouts()
    logger = _download_logger.get()
    try:
        with logger.restore_stage() if logger else nullcontext():
            patterns: dict[str, Any] = {
                "allow_patterns": _DATA_FILE_PATTERNS + ["*.safetensors"] * with_weights,
                "ignore_patterns": ["*/*"],
            }
            return Path(
                snapshot_download(name, revision=revision, tqdm_class=_build_progress_class(logger), **patterns)
            )
    except Exception as error:  # the hub's client raises its own errors and those of its HTTP library
        message = Message.BERT_DOWNLOAD_FAILED if override_variable else Message.DOWNLOAD_FAILED
        raise BadInput(
            message % {"name": name, "cause": type(error).__name__, "variable": override_variable}
        ) from error


def _set_hub_timeouts() -> None:
    """The client asks for a model's revision without a timeout. After a timeout, it uses the cached copy."""
    from huggingface_hub import constants, get_session

    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _MAX_TIMEOUT_SECONDS)
    hooks = get_session().event_hooks["request"]
    if _add_timeout not in hooks:
        hooks.append(_add_timeout)


def _add_timeout(request: Any) -> None:
    timeouts = request.extensions["timeout"]
    request.extensions["timeout"] = {name: seconds or METADATA_TIMEOUT_SECONDS for name, seconds in timeouts.items()}


def count_parameters(directory: Path) -> int:
    """Reads only the headers of the weights' files."""
    from safetensors import SafetensorError, safe_open

    shapes: dict[str, list[int]] = {}
    try:
        for path in directory.glob("model*.safetensors"):
            with safe_open(path, "np") as file:
                shapes |= {name: file.get_slice(name).get_shape() for name in file.offset_keys()}
        is_tied = json.loads((directory / "config.json").read_bytes()).get("tie_word_embeddings")
    except (OSError, ValueError, SafetensorError) as error:
        raise BadInput(Message.LOAD_FAILED % {"path": directory, "cause": error}) from error
    return sum(math.prod(shape) for name, shape in shapes.items() if not (is_tied and name == "lm_head.weight"))


def _build_load_error(directory: Path, error: Exception) -> BadInput:
    message = Message.CUSTOM_CODE if "custom code" in str(error) else Message.LOAD_FAILED
    return BadInput(message % {"path": directory, "cause": str(error).splitlines()[0].rstrip(".")})


def load_pretrained(class_name: str, directory: Path, **options: Any) -> tuple[Any, Any]:
    """Returns the model and its tokenizer. `class_name` is in transformers. Remote code and pickles are rejected."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        model_class = getattr(transformers, class_name)
        load_model = partial(model_class.from_pretrained, directory, use_safetensors=True, **_SAFETY_OPTIONS, **options)
        # Set attn_implementation explicitly, because a model's config could name a kernel to download.
        try:
            model = load_model(attn_implementation="sdpa")
        except ValueError:
            model = load_model(attn_implementation="eager")  # older architectures have nothing faster
        tokenizer = transformers.AutoTokenizer.from_pretrained(directory, **_SAFETY_OPTIONS)
    except (OSError, ValueError, KeyError) as error:
        raise _build_load_error(directory, error) from error
    # Without its files, transformers builds a tokenizer that maps every text to the unknown token.
    if tokenizer.get_vocab().keys() <= {*tokenizer.all_special_tokens, *tokenizer.get_added_vocab()}:
        raise BadInput(Message.NO_TOKENIZER % {"path": directory})
    return model, tokenizer


def load_tokenizer(name: str) -> Any:
    """Downloads no weights."""
    directory = fetch_model_directory(name, with_weights=False)
    import transformers

    transformers.logging.set_verbosity_error()
    try:
        return transformers.AutoTokenizer.from_pretrained(directory, **_SAFETY_OPTIONS)
    except (OSError, ValueError, KeyError) as error:
        raise _build_load_error(directory, error) from error
