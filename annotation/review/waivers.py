from django.utils.translation import gettext as _

from annotation.review.analysis import DialogueContent
from annotation.review.states import State, lock_and_refresh
from annotation.review.submission import analyse_content, submit_revision
from annotation.review.verdicts import is_own_dialogue
from annotation.rules import Violation
from corpus.models import Article, Dialogue
from duologue.accounts.access import Access
from duologue.accounts.audit import Action, record_audit_entry
from duologue.errors import BadInput

# The others make a dialogue unusable, or belong to its article.
WAIVABLE_RULES = ("turns", "perfunctory", "scenario", "repetition", "mention", "grounded", "max_turns", "too_long")


def get_waivable_rules(dialogue: Dialogue) -> list[str]:
    violations = (
        dialogue.revision.violations if dialogue.state == State.RETURNED and dialogue.utterance_count > 1 else None
    )
    return [rule for rule in WAIVABLE_RULES if any(violation["rule"] == rule for violation in violations or ())]


def waive_rule(*, access: Access, dialogue: Dialogue, rule: str, reason: str) -> None:
    """Submits the same text again. It goes to review, unless it violates another rule too."""

    def get_content() -> DialogueContent:
        return DialogueContent(dialogue.revision.scenario, dialogue.revision.records, dialogue.revision.mention_claim)

    analysis = analyse_content(dialogue, get_content())
    with lock_and_refresh(dialogue):
        if is_own_dialogue(access, dialogue):
            raise BadInput(_("Nobody reviews their own dialogue."))
        if rule not in get_waivable_rules(dialogue) or dialogue.rooms.filter(phase__in=("open", "paused")).exists():
            raise BadInput(_("The dialogue has no such violation that can be waived now."))
        dialogue.waivers.create(rule=rule, reason=reason, granted_by=access.user)
        article_violations = (Violation("article"),) if dialogue.article.status == Article.Status.REJECTED else ()
        submit_revision(
            dialogue, get_content(), analysis, extra_violations=article_violations, metadata=dialogue.revision.metadata
        )
        record_audit_entry(
            dialogue.project_id, access.user, Action.WAIVED, f"#{dialogue.pk}", rule=rule, comment=reason
        )
