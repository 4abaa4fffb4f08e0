from collections.abc import Sequence
from dataclasses import dataclass

EXTRA_FORMATS = ("naturalconv", "parquet", "chat")
ASSISTANT_SPEAKERS = ("auto", "b", "a", "both")
MIN_MAX_TOKENS = 32


@dataclass(frozen=True)
class ReleaseOptions:
    seed: int = 0
    held_out_percent: float = 5  # of the dialogues, for each of dev and test
    formats: Sequence[str] = ()  # in addition to the native format
    article_text: bool = True
    licence: str = ""
    resplit: bool = False  # places every article again, which starts a new lineage
    subset: str = ""  # the name of a saved filter
    metadata_keys: Sequence[str] = ()
    article_licences: Sequence[str] = ()  # if any, only the articles with one of these have their text
    require_reviewed: bool = False  # dev and test get only dialogues that a reviewer has read


@dataclass(frozen=True)
class ChatOptions:
    assistant_speaker: str = "auto"  # the speaker who was better informed, or else B
    system_template: str | None = None  # None: the scenario and the article, each with a heading
    max_tokens: int | None = None
    tokenizer: str = ""  # a name on Hugging Face, or a directory
