"""Which articles and dialogues may be used. Shared by rooms, queues, studies, reports and releases."""

from django.db.models import Exists, OuterRef, Q, QuerySet

from corpus.models import Article, Dialogue, Reservation

Status = Article.Status


def is_article_usable(article: Article) -> bool:
    """Whether its dialogues may be accepted and released."""
    return article.status in (Status.ACCEPTED, Status.IMPORTED) and article.reason != Article.Reason.WITHDRAWN


def get_superseded_passages(project_id: int) -> QuerySet[Article]:
    """The passages that a later edition of their document lacks. Their dialogues stay usable."""
    return Article.objects.filter(project=project_id, superseded=True)


def get_assignable_articles(project_id: int) -> QuerySet[Article]:
    """The usable articles that a new room may get: not those of an imported corpus, nor reserved or superseded ones."""
    is_reserved = Exists(Reservation.objects.filter(article=OuterRef("pk")))
    accepted = Article.objects.filter(~is_reserved, project=project_id, status=Status.ACCEPTED)
    return accepted.exclude(id__in=get_superseded_passages(project_id))


def get_excluded_articles(project_id: int) -> QuerySet[Article]:
    """The unusable articles that are withdrawn or have a room or dialogue."""
    articles = Article.objects.filter(project=project_id).values("id")
    # A union, so that each subquery is read from one index.
    in_use = articles.filter(status__in=[Status.HELD, Status.REJECTED], used_slot_count__gt=0)
    withdrawn = articles.filter(status__in=[Status.IMPORTED, Status.REJECTED], reason=Article.Reason.WITHDRAWN)
    return Article.objects.filter(id__in=in_use.union(withdrawn, all=True))


def get_usable_dialogues(project_id: int, state: str = Dialogue.State.ACCEPTED) -> QuerySet[Dialogue]:
    """The dialogues in `state` whose article is usable."""
    dialogues = Dialogue.objects.filter(project=project_id, state=state)
    return dialogues.exclude(article__in=get_excluded_articles(project_id).values("id"))


def get_excluded_dialogues(project_id: int) -> QuerySet[Dialogue]:
    """The dialogues that are withdrawn, or whose article is not usable."""
    withdrawn = Dialogue.objects.filter(project=project_id, state=Dialogue.State.WITHDRAWN)
    return Dialogue.objects.filter(Q(id__in=withdrawn) | Q(article__in=get_excluded_articles(project_id)))
