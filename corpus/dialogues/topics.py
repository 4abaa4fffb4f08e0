from django.db.models import OuterRef, Subquery

from corpus.models import Article, Dialogue


def sync_dialogue_topics(article_ids: list[int]) -> None:
    """Copies each article's topic to its dialogues. It is denormalized so that counts by topic need no join."""
    topic = Article.objects.filter(pk=OuterRef("article")).values("topic")
    Dialogue.objects.filter(article__in=article_ids).exclude(article__topic="").update(topic=Subquery(topic))
