"""The article filter: assigns each article a status and a reason."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
from django.db.models import F, QuerySet

from corpus.articles.block_list import BlockList
from corpus.articles.classifier import CategoryPrediction, Classifier
from corpus.articles.keywords import count_keywords
from corpus.articles.parsing import Candidate
from corpus.availability import get_superseded_passages
from corpus.models import Article, ArticleSettings
from corpus.models.articles import build_full_text
from corpus.topics import Category
from duologue.accounts.locks import lock_project
from duologue.text.minhash import BAND_COUNT, MinHashIndex, compute_fingerprints, hash_shingles
from duologue.tracker import Tracker

Status, Reason = Article.Status, Article.Reason

OUTCOME_COLUMNS = ("status", "reason", "topic", "guess", "confidence", "duplicate_of", "note", "fingerprint")

_MIN_HARM_KEYWORDS = 5
_MIN_CONTRADICTING_KEYWORDS = 3


@dataclass(slots=True)
class Outcome:
    status: str = Status.REJECTED.value
    reason: str = ""
    topic: str = ""
    guess: str = ""
    confidence: float | None = None
    duplicate_of: int | None = None
    note: str = ""
    fingerprint: bytes | None = None

    def to_row(self) -> list[Any]:
        return [getattr(self, column) for column in OUTCOME_COLUMNS]


def get_deduplication_articles(project_id: int) -> QuerySet[Article]:
    """The articles that a new one must not duplicate: accepted, reported, decided, or rejected while in use.

    Including the last three keeps a rejected story from being accepted as a reprint. A superseded passage is left out,
    so that its revision is accepted.
    """
    articles = Article.objects.filter(project=project_id).values("id")
    reported = articles.filter(status=Status.HELD, reason=Reason.REPORTED)
    decided = articles.filter(decided__in=[True])
    blocked = articles.filter(status=Status.REJECTED, used_slot_count__gt=0)
    ids = articles.filter(status=Status.ACCEPTED).union(reported, decided, blocked, all=True)
    return Article.objects.filter(id__in=ids).exclude(id__in=get_superseded_passages(project_id))


class ArticleFilter:
    """`get_reference_articles` returns the articles to deduplicate against. It is called again after a conflict."""

    def __init__(
        self,
        settings: ArticleSettings,
        classifier: Classifier | None,
        get_reference_articles: Callable[[], QuerySet[Article]],
    ) -> None:
        self._settings = settings
        self.taxonomy = settings.build_taxonomy()
        self._classifier = classifier
        self._get_reference_articles = get_reference_articles
        self.block_list = BlockList(settings.block_list)
        self.unstored_texts: dict[int, str] = {}  # by digest, of a dry run's earlier batches
        self._stored_settings = ArticleSettings.objects.filter(pk=settings.pk)
        self._load_duplicate_index()

    def _load_duplicate_index(self) -> None:
        self._generation = self._stored_settings.get().generation
        rows = list(
            self._get_reference_articles().exclude(fingerprint=None).order_by("id").values_list("digest", "fingerprint")
        )
        stored_fingerprints = np.frombuffer(b"".join(row[1] or b"" for row in rows), "<u4").reshape(-1, BAND_COUNT)
        self._duplicate_index = MinHashIndex(
            [row[0] for row in rows], stored_fingerprints, threshold=self._settings.duplicate_overlap
        )

    def commit[T](self, decide: Callable[[], T], write: Callable[[T], None], tracker: Tracker) -> T:
        """Optimistic locking: runs `decide` outside the transaction, and retries if `generation` changed meanwhile."""
        while True:
            result = decide()
            with tracker.write_transaction():
                lock_project(self._settings.project_id)
                if self._stored_settings.filter(generation=self._generation).update(generation=F("generation") + 1):
                    write(result)
                    self._generation += 1
                    return result
            self._load_duplicate_index()

    def classify(self, candidates: Sequence[Candidate]) -> list[Outcome]:
        outcomes = self.classify_contents(candidates)
        self.reject_duplicates(list(zip(candidates, outcomes, strict=True)))
        return outcomes

    def classify_contents(self, candidates: Sequence[Candidate]) -> list[Outcome]:
        """Applies every check except that for duplicates. It reads no row, so it can run in another thread."""
        outcomes = [self._apply_rules(candidate) for candidate in candidates]
        passed = [
            (candidate, outcome) for candidate, outcome in zip(candidates, outcomes, strict=True) if not outcome.reason
        ]
        guesses: Sequence[CategoryPrediction | None] = [None] * len(passed)
        if self._classifier:
            texts = [build_full_text(candidate.title, candidate.text) for candidate, _outcome in passed]
            guesses = self._classifier.predict([candidate.digest for candidate, _outcome in passed], texts)
        for (candidate, outcome), guess in zip(passed, guesses, strict=True):
            has_label = bool(outcome.topic)
            self._apply_guess(candidate, outcome, guess)
            self._apply_keywords(candidate, outcome, is_guessed=bool(outcome.topic) and not has_label)
        return outcomes

    def get_category_reason(self, category: str) -> str:
        if category in self.taxonomy.sensitive:
            return Reason.SENSITIVE.value
        return Reason.OFF_TOPIC.value if category and category not in self._settings.topics else ""

    def reject_duplicates(self, articles: Sequence[tuple[Candidate, Outcome]]) -> None:
        articles = [(candidate, outcome) for candidate, outcome in articles if outcome.status != Status.REJECTED]
        batch_texts = {candidate.digest: candidate.text for candidate, _outcome in articles}
        stored_texts = Article.objects.filter(project=self._settings.project_id).values_list("text", flat=True)

        def get_text(digest: int) -> str:
            text = batch_texts.get(digest) or self.unstored_texts.get(digest)
            return text or stored_texts.filter(digest=digest).first() or ""  # an undo may have deleted it

        shingled = [hash_shingles(candidate.text) for candidate, _outcome in articles]
        for (candidate, outcome), article_shingles, fingerprint in zip(
            articles, shingled, compute_fingerprints(shingled), strict=True
        ):
            outcome.duplicate_of = self._duplicate_index.find_near_duplicate(article_shingles, fingerprint, get_text)
            if outcome.duplicate_of is not None:
                outcome.status, outcome.reason = Status.REJECTED.value, Reason.DUPLICATE.value
            elif outcome.status == Status.ACCEPTED:
                outcome.fingerprint = fingerprint.tobytes()
                self._duplicate_index.add(candidate.digest, fingerprint)

    def _apply_rules(self, article: Candidate) -> Outcome:
        settings = self._settings
        published_on = article.published_on
        outcome = Outcome(topic=self.taxonomy.get_label_category(article.label))
        if not article.length:
            outcome.reason = Reason.EMPTY.value
        elif article.length < settings.min_length:
            outcome.reason = Reason.TOO_SHORT.value
        elif article.length > settings.max_length:
            outcome.reason = Reason.TOO_LONG.value
        elif published_on and not (settings.earliest or date.min) <= published_on <= (settings.latest or date.max):
            outcome.reason = Reason.OUT_OF_DATES.value
        elif terms := self.block_list.find_article_terms(article.title, article.text):
            outcome.reason = Reason.SENSITIVE.value
            outcome.note = "\n".join(terms)
        else:
            outcome.reason = self.get_category_reason(outcome.topic)
        return outcome

    def _apply_guess(self, article: Candidate, outcome: Outcome, guess: CategoryPrediction | None) -> None:
        settings = self._settings
        if guess and outcome.topic and guess.sensitive_probability >= settings.sensitive_confidence:
            outcome.guess, outcome.confidence = guess.category, guess.sensitive_probability
            outcome.status, outcome.reason = Status.HELD.value, Reason.READS_SENSITIVE.value
            return
        if guess and not outcome.topic:
            outcome.guess = guess.category
            outcome.confidence = (
                guess.sensitive_probability if guess.category in self.taxonomy.sensitive else guess.confidence
            )
            if outcome.confidence >= settings.guess_confidence:
                outcome.topic = guess.category
                outcome.reason = self.get_category_reason(guess.category)
        if not outcome.topic:
            outcome.status = Status.HELD.value
            outcome.reason = (Reason.UNKNOWN_LABEL if article.label else Reason.NO_LABEL).value
        elif not outcome.reason:
            outcome.status = Status.ACCEPTED.value

    def _apply_keywords(self, article: Candidate, outcome: Outcome, *, is_guessed: bool) -> None:
        """Holds an article that tells of harm, or whose keywords contradict a guess. Keywords never accept one."""
        is_guessed_sensitive = is_guessed and outcome.reason == Reason.SENSITIVE
        if outcome.status != Status.ACCEPTED and not is_guessed_sensitive:
            return
        counts = count_keywords(build_full_text(article.title, article.text))
        taxonomy = self.taxonomy
        reads_political = (
            Category.POLITICS in taxonomy.sensitive and counts[Category.POLITICS] >= _MIN_CONTRADICTING_KEYWORDS
        )
        if is_guessed_sensitive:
            category, count = max(counts.items(), key=lambda item: item[1], default=("", 0))
            if taxonomy.resolve_category(category) not in taxonomy.topics or count < _MIN_CONTRADICTING_KEYWORDS:
                return
        elif sum(counts[category] for category in taxonomy.harm_categories) >= _MIN_HARM_KEYWORDS:
            outcome.guess, outcome.confidence = max(taxonomy.harm_categories, key=counts.__getitem__), None
        elif is_guessed and reads_political:
            outcome.guess, outcome.confidence = Category.POLITICS.value, None
        else:
            return
        outcome.status, outcome.reason = Status.HELD.value, Reason.READS_SENSITIVE.value
        if is_guessed:
            outcome.topic = ""
