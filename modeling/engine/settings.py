"""The settings of a run, and the capabilities of each model."""

import re
from dataclasses import dataclass, replace
from typing import Any, Literal
from urllib.parse import urlsplit

from duologue.errors import BadInput
from modeling.engine.messages import Message

UPLOADED = "uploaded"  # the model name for the replies of an external system
SERVED = "served"


@dataclass(frozen=True)
class ModelCapabilities:
    module: str  # in `modeling.engine.models`
    packages: tuple[str, ...] = ()  # the optional dependencies that it requires
    article_input: Literal["", "sentence", "article"] = ""  # what it reads with `with_doc`
    has_preset: bool = False
    has_beam: bool = False
    has_checkpoint: bool = False
    uses_seed: bool = True
    reads_train: bool = True


_NETWORK = ModelCapabilities("seq2seq", ("torch", "safetensors"), "sentence", has_preset=True, has_beam=True)
_CONTROL = ModelCapabilities("control", uses_seed=False, reads_train=False)
CAPABILITIES = {
    "random": ModelCapabilities("random"),
    "constant": _CONTROL,
    "echo": _CONTROL,
    "bm25": ModelCapabilities("bm25", uses_seed=False),
    "bm25-bert": ModelCapabilities("bm25_bert", ("torch", "transformers"), has_preset=True),
    "gru": _NETWORK,
    "lstm": _NETWORK,
    "transformer": _NETWORK,
    "copy": replace(_NETWORK, module="copying", article_input="article"),
    "pretrained": ModelCapabilities(
        "pretrained", ("torch", "transformers"), "article", has_preset=True, has_checkpoint=True
    ),
    SERVED: ModelCapabilities("served", (), "article", has_checkpoint=True, uses_seed=False, reads_train=False),
    UPLOADED: ModelCapabilities("", uses_seed=False, reads_train=False),
}
MODELS = tuple(name for name in CAPABILITIES if name != UPLOADED)
NETWORKS = tuple(name for name in MODELS if CAPABILITIES[name] is _NETWORK)
CONTROLS = tuple(name for name in MODELS if CAPABILITIES[name] is _CONTROL)

CHECKPOINT_FILE_NAME = "checkpoint.safetensors"
COMPLETIONS_FILE_NAME = "completions.jsonl"

GROUPINGS = ("team", "topic", "origin", "writer")
PRESETS = ("tiny", "small", "paper")
TUNINGS = ("none", "lora", "full")
DEFAULT_PRESET = "small"
DEFAULT_CHECKPOINT = "Qwen/Qwen3-1.7B"
MAX_SEED = 2**31 - 1
MAX_BEAM = 20
DEFAULT_KEY_VARIABLE = "DUOLOGUE_MODEL_KEY"
DEFAULT_CONCURRENCY, MAX_CONCURRENCY = 4, 256
DEFAULT_MAX_TOKENS = 1024  # of a served model's answer, with its reasoning
OPTIONAL_PACKAGES = ("torch", "safetensors", "transformers", "peft")


def normalize_endpoint(url: str) -> str:
    """Refuses credentials and a query, since the address is stored."""
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or re.search(r"[@?#\s]", url) or not url.isprintable():
        raise BadInput(Message.BAD_ENDPOINT)
    return url.rstrip("/").removesuffix("/chat/completions")


@dataclass(frozen=True)
class Connection:
    """How a served model is called. It changes no reply, so a run may resume with another."""

    key_variable: str = DEFAULT_KEY_VARIABLE
    concurrency: int = DEFAULT_CONCURRENCY

    def __post_init__(self) -> None:
        if not re.fullmatch(rf"{DEFAULT_KEY_VARIABLE}[A-Z0-9_]*", self.key_variable):
            raise BadInput(Message.BAD_KEY_VARIABLE)


@dataclass(frozen=True)
class Settings:
    """Fields that `model` does not use are reset, so that equivalent runs have equal settings."""

    model: str
    with_doc: bool = False
    preset: str = DEFAULT_PRESET
    seed: int = 0
    beam: int | None = None  # None: the preset's
    checkpoint: str = ""  # a pretrained model's name or directory
    tuning: str = ""
    system: str = ""  # the name of the system whose replies were uploaded
    endpoint: str = ""  # of a served model
    max_tokens: int | None = None  # of a served model's answer
    train_percent: int = 100  # of the articles
    train_tokens: int | None = None  # takes articles up to this many tokens

    def __post_init__(self) -> None:
        capabilities = self.capabilities
        if self.with_doc and not capabilities.article_input:
            supported = ", ".join(name for name in MODELS if CAPABILITIES[name].article_input)
            raise BadInput(f"--with-doc is not supported by {self.model}, only by {supported}.")
        is_served = self.model == SERVED
        is_tunable = capabilities.has_checkpoint and not is_served
        if (self.checkpoint and not capabilities.has_checkpoint) or (
            self.tuning not in ("", "none") and not is_tunable
        ):
            raise BadInput(f"--checkpoint and --tuning are not supported by {self.model}, only by pretrained.")
        if is_served and not (self.endpoint and self.checkpoint):
            raise BadInput(Message.INCOMPLETE_ENDPOINT)
        if not is_served and (self.endpoint or self.max_tokens):
            raise BadInput(f"--endpoint and --max-tokens are not supported by {self.model}, only by {SERVED}.")
        normalized: dict[str, Any] = {
            "preset": self.preset if capabilities.has_preset else "",
            "beam": self.beam if capabilities.has_beam else None,
            "checkpoint": (self.checkpoint or DEFAULT_CHECKPOINT) if capabilities.has_checkpoint else "",
            "tuning": (self.tuning or "none") if is_tunable else "",
            "endpoint": normalize_endpoint(self.endpoint) if is_served else "",
            "max_tokens": (self.max_tokens or DEFAULT_MAX_TOKENS) if is_served else None,
        }
        for name, value in normalized.items():
            object.__setattr__(self, name, value)
        if self.samples_train:
            self.require_training()
        if not self.uses_seed:
            object.__setattr__(self, "seed", 0)

    @property
    def capabilities(self) -> ModelCapabilities:
        return CAPABILITIES[self.model]

    @property
    def uses_seed(self) -> bool:
        return self.samples_train or (self.capabilities.uses_seed and self.tuning != "none")

    @property
    def reads_train(self) -> bool:
        return self.capabilities.reads_train and self.tuning != "none"

    @property
    def samples_train(self) -> bool:
        return self.train_percent < 100 or bool(self.train_tokens)

    def require_training(self) -> None:
        if not self.reads_train:
            raise BadInput(Message.NOT_TRAINED % {"model": self.model})

    @property
    def resume_file_name(self) -> str:
        """The file in a run's directory from which it resumes."""
        return COMPLETIONS_FILE_NAME if self.model == SERVED else CHECKPOINT_FILE_NAME

    @property
    def packages(self) -> list[str]:
        """The optional dependencies that the run requires."""
        return [*self.capabilities.packages, *(["peft"] if self.tuning == "lora" else [])]


def build_paper_settings(preset: str, seed: int) -> list[Settings]:
    """The paper's eight models, preceded by the random baseline."""
    baselines = [Settings(model, False, preset, seed) for model in ("random", "bm25", "bm25-bert")]
    return baselines + [Settings(model, with_doc, preset, seed) for model in NETWORKS for with_doc in (False, True)]
