"""The licences of articles, which decide whose texts a release includes."""

from collections import Counter
from typing import Any

from django.utils.translation import gettext as _

from corpus.releases.options import ReleaseOptions
from duologue.accounts.models import Project
from duologue.errors import BadInput


def get_article_licences(project: Project) -> list[str]:
    own_licences = project.articles.filter(licence__isnull=False).values_list("licence", flat=True).distinct()
    return sorted(filter(None, {*own_licences, *project.imported_corpora.values_list("licence", flat=True)}))


class LicenceFilter:
    def __init__(self, project: Project, options: ReleaseOptions) -> None:
        self._options = options
        self._corpus_licences: dict[int | None, str] = dict(project.imported_corpora.values_list("id", "licence"))
        self._licences_by_article: dict[int, str] = {}
        known_licences = get_article_licences(project) if options.article_licences else []
        if unknown := set(options.article_licences) - set(known_licences):
            message = _("No article has the licence “%(licence)s”. They have: %(known)s")
            raise BadInput(message % {"licence": min(unknown), "known": "; ".join(known_licences[:20]) or "–"})

    def _allows(self, licence: str) -> bool:
        allowed_licences = self._options.article_licences
        return self._options.article_text and (not allowed_licences or licence in allowed_licences)

    def includes_text(self, article_id: int, licence: str | None, corpus_id: int | None) -> bool:
        """An article without a licence of its own has that of its corpus."""
        self._licences_by_article[article_id] = licence or self._corpus_licences.get(corpus_id, "")
        return self._allows(self._licences_by_article[article_id])

    def summarize(self) -> list[dict[str, Any]]:
        return [
            {"licence": licence, "articles": count, "text_included": self._allows(licence)}
            for licence, count in sorted(Counter(self._licences_by_article.values()).items())
        ]
