from django.db import transaction

from corpus.models import ArticleSettings
from duologue.accounts.models import Project


@transaction.atomic
def set_project_language(project: Project, language: str) -> None:
    """For a project without articles. A `max_length` that was the old language's default becomes the new one's."""
    old_length, new_length = (ArticleSettings.build_defaults(code).max_length for code in (project.language, language))
    unchanged = ArticleSettings.objects.filter(project=project, max_length=old_length, min_length__lte=new_length)
    unchanged.update(max_length=new_length)
    project.language = language
    Project.objects.filter(pk=project.pk).update(language=language)
