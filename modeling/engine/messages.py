"""The engine's error messages that can reach a page. They are in English here; `modeling.runs.errors` translates."""

from enum import StrEnum


def gettext_noop(message: str) -> str:
    """Marks `message` for the catalogue. The engine cannot import Django's function of this name."""
    return message


class Message(StrEnum):
    CORRUPT_FILE = gettext_noop("%(path)s is missing or corrupt. Download the release again.")
    WRONG_CHECKSUM = gettext_noop(
        "%(path)s does not match its SHA-256 checksum in manifest.json. Download the release again."
    )
    NEWER_FORMAT = gettext_noop(
        "%(path)s has format_version=%(version)s, and the latest supported is %(latest)s. Upgrade Duologue."
    )
    MISSING_PACKAGES = gettext_noop(
        '%(feature)s needs %(packages)s: run `scripts/setup modeling` or `pip install ".[modeling]"`.'
    )
    MISSING_ARTICLES = gettext_noop(
        "--with-doc requires article texts in train and test: import the corpus again with its texts "
        "(for NaturalConv, the directory of its downloader), and create a release that includes them."
    )
    BERT_DOWNLOAD_FAILED = gettext_noop(
        "%(name)s is not a local directory and could not be downloaded (%(cause)s): "
        "check the name, set HF_ENDPOINT to a mirror, or set %(variable)s to a directory with a local copy."
    )
    DOWNLOAD_FAILED = gettext_noop(
        "%(name)s is not a local directory and could not be downloaded (%(cause)s): "
        "check the name, set HF_ENDPOINT to a mirror, or pass a directory with a local copy."
    )
    CUSTOM_CODE = gettext_noop("%(path)s cannot be loaded: it requires custom code, which is never run.")
    LOAD_FAILED = gettext_noop("%(path)s cannot be loaded: %(cause)s.")
    NO_END_TOKEN = gettext_noop("%(name)s has no eos_token_id or sep_token_id within its vocabulary.")
    LOSS_NOT_FINITE = gettext_noop("The %(split)s loss is %(loss)s at step %(step)s. Try another --seed.")
    OUT_OF_MEMORY = gettext_noop("Out of memory at batch_size=1. Use a smaller --preset or a device with more memory.")
    MODEL_TOO_LARGE = gettext_noop(
        "The model does not fit the device's memory. Use a smaller --preset or --checkpoint, or --tuning lora."
    )
    USE_LORA = gettext_noop(
        "--tuning full needs at least %(required)s GB, and the device has %(available)s GB. "
        "Use --tuning lora, which needs about %(lora)s GB."
    )
    USE_SMALLER_CHECKPOINT = gettext_noop(
        "This model needs at least %(required)s GB, and the device has %(available)s GB. Use a smaller --checkpoint."
    )
    NO_CONTRADICTION_LABEL = gettext_noop("%(path)s is not an NLI model: it has no label named contradiction.")
    MODEL_SCORES_OFF = gettext_noop("The scores that need a model were switched off, with BERTScore.")
    NO_ARTICLE_TEXT = gettext_noop("The test split has no article text.")
    NO_TOKENIZER = gettext_noop("%(path)s has no tokenizer files. Copy tokenizer.json or vocab.txt into it.")
    NO_PROVENANCE = gettext_noop(
        "This release does not record teams and origins. Group by topic, or make a new release."
    )
    BAD_ENDPOINT = gettext_noop(
        "The endpoint must be an address such as http://localhost:8080/v1, with no password or query."
    )
    BAD_KEY_VARIABLE = gettext_noop(
        "The key's variable must have a name in capitals that begins with DUOLOGUE_MODEL_KEY."
    )
    INCOMPLETE_ENDPOINT = gettext_noop("A served model needs its address (--endpoint) and its name (--checkpoint).")
    MISSING_KEY = gettext_noop("The environment variable %(variable)s is not set, or is not printable ASCII.")
    UNREACHABLE = gettext_noop("%(endpoint)s cannot be reached: %(cause)s")
    WRONG_KEY = gettext_noop("%(endpoint)s refused the key in the environment variable %(variable)s: %(cause)s")
    WRONG_MODEL = gettext_noop("%(endpoint)s has no model %(model)s. It serves %(known)s.")
    NOT_FOUND = gettext_noop(
        "%(endpoint)s lacks the model %(model)s, or the address lacks a part such as /v1: %(cause)s"
    )
    REQUEST_FAILED = gettext_noop("%(endpoint)s did not give a usable answer: %(cause)s")
    NOT_TRAINED = gettext_noop("%(model)s is not trained with these settings, so it takes no choice of training data.")
    NO_TRAINING_DATA = gettext_noop("No dialogue is left to train on: %(count)s overlap the dev or test split.")
