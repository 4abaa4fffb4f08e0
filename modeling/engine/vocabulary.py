"""A network's vocabulary. A rare Chinese word is split into its characters."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache

from duologue.text.units import HAN
from duologue.text.words import get_tokenizer

SPECIAL_TOKENS = ["<pad>", "<unk>", "<start>", "<separator>", "<end>"]
PAD, UNKNOWN, START, SEPARATOR, END = range(len(SPECIAL_TOKENS))  # END is last: decoding masks all ids below it

_CHINESE_WORD = re.compile(f"[{HAN}]+")
_ALPHANUMERIC = re.compile("[A-Za-z0-9]")  # rjieba keeps runs of these whole, so two in a row had a space between


class Vocabulary:
    def __init__(self, words: list[str], language: str) -> None:
        self.words = words
        self._language = language
        self.ids = {word: token_id for token_id, word in enumerate(words) if token_id > END}
        self.encode = cache(self._encode)  # an utterance occurs in up to four pairs

    @classmethod
    def from_texts(cls, texts: Iterable[str], language: str, size: int) -> "Vocabulary":
        tokenize = get_tokenizer(language)
        counts = Counter[str]()
        for text in texts:
            counts.update(tokenize(text))
        frequent_words = {word for word, count in counts.most_common(size * 2 // 3) if count > 1}
        for word in list(counts):
            if word not in frequent_words and len(word) > 1 and _CHINESE_WORD.fullmatch(word):
                count = counts.pop(word)
                for character in word:
                    counts[character] += count
        words = [word for word, _count in counts.most_common(size - len(SPECIAL_TOKENS))]
        return cls(SPECIAL_TOKENS + words, language)

    def _encode(self, text: str) -> list[int]:
        return [
            self.ids.get(token, UNKNOWN)
            for word in get_tokenizer(self._language)(text)
            for token in (word if word not in self.ids and _CHINESE_WORD.fullmatch(word) else [word])
        ]

    def decode(self, ids: Sequence[int]) -> str:
        text = ""
        for word in (self.words[token_id] for token_id in ids):
            needs_space = _ALPHANUMERIC.match(text[-1:]) and _ALPHANUMERIC.match(word)
            text += f" {word}" if text and (self._language != "zh" or needs_space) else word
        return text
