from dataclasses import asdict
from functools import cached_property
from typing import Any

import orjson
from django.db import models

from corpus.digests import compute_digest
from corpus.models.articles import Article
from corpus.protocols import DEFAULT_PROTOCOL, CollectionProtocol
from duologue.accounts.models import Project, User
from duologue.typed_values import parse_value


class ProtocolVersion(models.Model):
    """An immutable protocol. A row that refers to none has `DEFAULT_PROTOCOL`."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="+", db_index=False)
    digest = models.BigIntegerField()
    data = models.JSONField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "digest"], name="one_row_a_protocol")]

    @classmethod
    def store(cls, project_id: int, protocol: CollectionProtocol) -> ProtocolVersion | None:
        if protocol == DEFAULT_PROTOCOL:
            return None
        data = asdict(protocol)
        digest = compute_digest(orjson.dumps(data).decode())
        return cls.objects.get_or_create(project_id=project_id, digest=digest, defaults={"data": data})[0]

    @cached_property
    def value(self) -> CollectionProtocol:
        return parse_value(CollectionProtocol, self.data)


def get_protocol(row: Any) -> CollectionProtocol:
    """`row` is a dialogue, a room or a project's room settings."""
    return row.protocol.value if row.protocol_id else DEFAULT_PROTOCOL


def build_protocol_field() -> Any:
    return models.ForeignKey(ProtocolVersion, models.RESTRICT, null=True, related_name="+", db_index=False)


class ArticleRestriction(models.Model):
    """The user spoke about this article in a role that may not see its text."""

    user = models.ForeignKey(User, models.CASCADE, related_name="+", db_index=False)
    article = models.ForeignKey(Article, models.CASCADE, related_name="+")
    shows_title = models.BooleanField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["user", "article"], name="one_restriction_an_article")]
