from typing import Any

from django.apps import AppConfig
from django.db.backends.signals import connection_created


def _apply_template(project: Any, template: str, actor: Any, **signal_kwargs: Any) -> None:
    from duologue.site.project_settings.services import apply_settings

    apply_settings(project=project, document={"template": template}, actor=actor)


class SiteConfig(AppConfig):
    name = "duologue.site"

    def ready(self) -> None:
        from annotation.protocol_templates import TEMPLATE_LABELS
        from duologue.accounts.projects import project_created, template_labels
        from duologue.site.connections import set_random_page_cost

        connection_created.connect(set_random_page_cost)
        project_created.connect(_apply_template)
        template_labels.update(TEMPLATE_LABELS)
