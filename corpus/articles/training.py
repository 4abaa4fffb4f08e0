"""Samples the labelled articles that the classifier is trained on."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from django.db.models import Count, QuerySet

from corpus.articles.classifier import Classifier, Example, can_train
from corpus.articles.parsing import Candidate
from corpus.articles.queries import PSEUDORANDOM_ORDER
from corpus.models import Article, ArticleSettings
from corpus.models.articles import build_full_text

MAX_EXAMPLES = 3_000

_MIN_EXAMPLE_LENGTH = 20


def _group_labelled_articles(settings: ArticleSettings) -> dict[tuple[bool, str], tuple[int, QuerySet[Article]]]:
    """Maps (labelled by an admin, category) to (article count, articles)."""
    articles = Article.objects.filter(project=settings.project_id)
    taxonomy = settings.build_taxonomy()
    # With `__in`, SQLite looks `decided` up in the index; a bare boolean is tested on every row.
    from_files = articles.filter(decided__in=[False])
    from_admins = articles.filter(decided__in=[True]).exclude(topic="")
    label_counts: dict[str, dict[str, int]] = defaultdict(dict)
    for label, count in from_files.values_list("label").annotate(count=Count("*")):
        if category := taxonomy.get_label_category(label):
            label_counts[category][label] = count
    groups = {
        (False, category): (sum(counts.values()), from_files.filter(label__in=counts))
        for category, counts in label_counts.items()
    }
    topic_counts: dict[str, dict[str, int]] = defaultdict(dict)
    for topic, count in from_admins.values_list("topic").annotate(count=Count("*")):
        topic_counts[taxonomy.resolve_category(topic)][topic] = count
    for category, counts in topic_counts.items():
        groups[True, category] = (sum(counts.values()), from_admins.filter(topic__in=counts))
    return groups


def count_training_examples(settings: ArticleSettings) -> Counter[str]:
    counts: Counter[str] = Counter()
    for (_by_admin, category), (count, _articles) in _group_labelled_articles(settings).items():
        counts[category] += count
    return counts


class TrainingSample:
    """A stratified sample: each category has the same limit and is sampled uniformly."""

    def __init__(self, settings: ArticleSettings) -> None:
        self._settings = settings
        self._taxonomy = settings.build_taxonomy()
        self._unstored: dict[str, dict[int, Candidate]] = defaultdict(dict)

    @property
    def has_new_examples(self) -> bool:
        return bool(self._unstored)

    def add_candidates(self, candidates: Iterable[Candidate]) -> None:
        """Adds articles that are not stored yet."""
        for candidate in candidates:
            if category := self._taxonomy.get_label_category(candidate.label):
                unstored = self._unstored[category]
                unstored[candidate.digest] = candidate
                if len(unstored) > MAX_EXAMPLES:
                    self._unstored[category] = {key: unstored[key] for key in sorted(unstored)[: MAX_EXAMPLES // 3]}

    def train(self) -> Classifier | None:
        groups = _group_labelled_articles(self._settings)
        categories = {category for _by_admin, category in groups} | set(self._unstored)
        per_category_limit = MAX_EXAMPLES // max(len(categories), 3)
        texts: dict[str, dict[tuple[bool, int], str]] = defaultdict(dict)
        for (by_admin, category), (_count, articles) in groups.items():
            sampled_ids = list(articles.order_by(PSEUDORANDOM_ORDER).values_list("id", flat=True)[:per_category_limit])
            for digest, title, text in Article.objects.filter(id__in=sampled_ids).values_list(
                "digest", "title", "text"
            ):
                texts[category][not by_admin, digest] = build_full_text(title, text)  # an admin's labels come first
        for category, unstored in self._unstored.items():
            texts[category] |= {
                (True, digest): build_full_text(candidate.title, candidate.text)
                for digest, candidate in unstored.items()
            }
        examples = [
            Example(digest, category, text)
            for category in sorted(texts)
            for (_rank, digest), text in sorted(texts[category].items())[:per_category_limit]
            if len(text) >= _MIN_EXAMPLE_LENGTH
        ]
        if not can_train(Counter(example.category for example in examples), self._taxonomy):
            return None
        return Classifier(examples, language=self._settings.project.language, sensitive=self._taxonomy.sensitive)
