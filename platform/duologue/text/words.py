"""Words: the tokens that metrics count."""

from collections.abc import Callable
from functools import cache
from importlib.metadata import version


@cache
def get_tokenizer(language: str) -> Callable[[str], list[str]]:
    if language == "zh":
        import rjieba

        return lambda text: list(filter(str.strip, rjieba.cut(text)))

    from sacrebleu.tokenizers.tokenizer_13a import Tokenizer13a

    tokenize = Tokenizer13a()
    return lambda text: tokenize(text).split()


@cache
def get_tokenizer_signature(language: str) -> str:
    return f"rjieba-{version('rjieba')}" if language == "zh" else "13a"
