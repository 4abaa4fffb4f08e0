"""The block list. Unlike the filter's other settings, it also applies to articles that are in use or decided."""

import re

from corpus.models.articles import build_full_text
from duologue.text.term_matching import TermMatcher
from duologue.text.units import fold_text


class BlockList(TermMatcher):
    def __init__(self, terms: str) -> None:
        super().__init__(" ".join(term.split()) for term in re.split(r"[\n,、;]", fold_text(terms)))

    def find_article_terms(self, title: str, text: str) -> list[str]:
        return self.find_terms(build_full_text(title, text))
