"""The versioned text that a participant accepts before anything about them is stored."""

from collections.abc import Mapping

from django.db import transaction
from django.utils.translation import gettext as _

from annotation.models import ConsentText
from duologue.accounts.audit import Action, record_audit_entry
from duologue.accounts.locks import lock_project
from duologue.accounts.models import User


def get_consent_row(project_id: int) -> ConsentText:
    return ConsentText.objects.filter(project=project_id).order_by("version").last() or ConsentText(version=1)


def render_consent(row: ConsentText, language: str) -> str:
    """A missing language shows the admin's other text, since the built-in one may promise something else."""
    return row.texts.get(language) or next(iter(row.texts.values()), "") or _build_default_text()


@transaction.atomic
def publish_consent(*, project_id: int, actor: User | None, texts: Mapping[str, str]) -> None:
    """Replaces the text of each language in `texts`. A blank text removes it."""
    lock_project(project_id)
    row = get_consent_row(project_id)
    new_texts = {language: text.strip() for language, text in (row.texts | dict(texts)).items() if text.strip()}
    if new_texts != row.texts:
        ConsentText.objects.create(project_id=project_id, version=row.version + 1, texts=new_texts)
        record_audit_entry(project_id, actor, Action.SETTINGS, "ConsentText", version=row.version + 1)


def _build_default_text() -> str:
    paragraphs = [
        _("You will chat about an article with another participant, or with a language model if the page says so."),
        _(
            "We store what you write, your answers, how you type (time, rhythm and pasting), and any id that your "
            "platform gives us. Your dialogues and answers may be published under a pseudonym, and used to train and "
            "test language models. Your id is never published."
        ),
        _(
            "You can stop at any time, download your data, or withdraw it from all later publications. "
            "Do not type personal data."
        ),
    ]
    return "\n\n".join(paragraphs)
