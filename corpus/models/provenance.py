from django.db import models

from corpus.models.articles import Article
from corpus.models.dialogues import Dialogue
from duologue.accounts.models import Project, Team


class ExternalAuthor(models.Model):
    """A supplier's writer, who has no account. The row outlives their dialogues, so that pseudonyms stay the same."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="external_authors")
    team = models.ForeignKey(Team, models.PROTECT, null=True, related_name="+", db_index=False)
    name = models.CharField(max_length=200)  # the `author_id` in the supplier's files


class ExternalAuthorship(models.Model):
    dialogue = models.ForeignKey(Dialogue, models.CASCADE, related_name="external_authorships", db_index=False)
    author = models.ForeignKey(ExternalAuthor, models.CASCADE, related_name="authorships")
    speaker = models.CharField(max_length=1)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["dialogue", "speaker"], name="one_external_author_a_speaker")]


class Reservation(models.Model):
    """An article that only this team's deliveries may use. No new room gets it."""

    article = models.OneToOneField(Article, models.CASCADE, primary_key=True, related_name="reservation")
    team = models.ForeignKey(Team, models.CASCADE, related_name="reservations")
