"""Matches phrases in folded text."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property

from duologue.text.units import HAN, fold_text

_HAN = re.compile(f"[{HAN}]")
_LATIN = re.compile("[a-z]")


class CueSet:
    """One strong cue makes a match, as do two different weak ones in one text.

    Each argument has a regular expression a line. An English one matches only whole words.
    """

    def __init__(self, *, chinese: str, english: str, weak_chinese: str = "", weak_english: str = "") -> None:
        self._sources = ((chinese, english), (weak_chinese, weak_english))

    @cached_property
    def _patterns(self) -> list[tuple[re.Pattern[str], re.Pattern[str]]]:
        def join_lines(source: str) -> str:
            folded_source = _HAN.sub(lambda match: fold_text(match[0]), source)
            return "|".join(map(str.strip, folded_source.strip().splitlines())) or "(?!)"

        return [
            (re.compile(join_lines(chinese), re.M), re.compile(f"(?<![a-z])(?:{join_lines(english)})(?![a-z])", re.M))
            for chinese, english in self._sources
        ]

    def find_cues[K](
        self, folded_texts: Mapping[K, str], get_folded_article: Callable[[], str]
    ) -> Iterator[tuple[K, str]]:
        """Yields the key and cue of each text that matches. What the article says itself is no cue."""
        for key, folded_text in folded_texts.items():
            text = folded_text.replace("’", "'")
            scripts = [index for index, script in enumerate((_HAN, _LATIN)) if script.search(text)]
            for required_count, patterns in enumerate(self._patterns, 1):
                found = [match[0] for index in scripts for match in patterns[index].finditer(text)]
                if len(found) >= required_count:
                    cues = [cue for cue in dict.fromkeys(found) if cue not in get_folded_article()]
                    if len(cues) >= required_count:
                        yield key, " … ".join(cues[:required_count])[:100]
                        break
