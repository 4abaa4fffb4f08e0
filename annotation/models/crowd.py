from typing import Any

from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from annotation.models.pay import REQUIRED_MONEY
from annotation.models.rooms import Room
from annotation.models.settings import build_range_validators
from corpus.questions import Question, QuizQuestion
from duologue.accounts.models import Project, Team, User
from duologue.typed_values import parse_value


class CrowdSettings(models.Model):
    project = models.OneToOneField(Project, models.CASCADE, primary_key=True, related_name="+")
    dialogues_to_finish = models.PositiveSmallIntegerField(
        _("Dialogues before the completion code"), default=3, validators=build_range_validators(1, 1000)
    )
    max_wait_seconds = models.PositiveSmallIntegerField(
        _("Longest wait for a partner, in seconds"), default=600, validators=build_range_validators(1, 7200)
    )
    wait_rate = models.DecimalField(
        _("Pay for each started minute of waiting"),
        max_digits=9,
        decimal_places=2,
        default=0,
        validators=[MinValueValidator(0)],
    )
    idle_seconds = models.PositiveSmallIntegerField(
        _("Seconds before an absent or silent partner counts as gone"),
        default=180,
        validators=build_range_validators(60, 7200),
    )
    pass_percent = models.PositiveSmallIntegerField(
        _("Percent of right answers that passes the quiz"), default=80, validators=build_range_validators(1, 100)
    )
    max_attempts = models.PositiveSmallIntegerField(
        _("Attempts at the quiz"), default=2, validators=build_range_validators(1, 20)
    )
    has_practice_room = models.BooleanField(_("Start with a practice room"), default=False)
    quiz = models.JSONField(default=list)
    final_questionnaire = models.JSONField(default=list)

    @classmethod
    def get_for_project(cls, project_id: int) -> CrowdSettings:
        return cls.objects.filter(project=project_id).first() or cls(project_id=project_id)

    def get_quiz(self) -> tuple[QuizQuestion, ...]:
        return parse_value(tuple[QuizQuestion, ...], self.quiz)

    def get_final_questions(self) -> tuple[Question, ...]:
        return parse_value(tuple[Question, ...], self.final_questionnaire)


class ConsentText(models.Model):
    """A version that an admin wrote. Version 1 is the built-in text, which has no row."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="consent_texts")
    version = models.PositiveIntegerField()
    texts = models.JSONField(default=dict)  # by language code

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "version"], name="one_consent_a_version")]


class Outcome(models.TextChoices):
    DONE = "done", _("Done")
    NO_PARTNER = "no_partner", _("No partner")
    PARTNER_LEFT = "partner_left", _("Partner left")
    SCREENED_OUT = "screened_out", _("Screened out")
    NO_CONSENT = "no_consent", _("No consent")


class JoinLink(models.Model):
    class Platform(models.TextChoices):
        NONE = "", _("None: a link in a chat or on a poster")
        PROLIFIC = "prolific", "Prolific"
        MTURK = "mturk", "MTurk"

    project = models.ForeignKey(Project, models.CASCADE, related_name="join_links")
    token = models.CharField(max_length=40, unique=True)
    team = models.ForeignKey(Team, models.PROTECT, related_name="+")
    platform = models.CharField(_("Platform"), max_length=10, choices=Platform, blank=True)
    capacity = models.PositiveIntegerField(_("Capacity"), validators=[MinValueValidator(1), MaxValueValidator(10**6)])
    expires_at = models.DateTimeField(_("Expires"))
    needs_approval = models.BooleanField(_("An admin approves each arrival"), default=False)
    is_revoked = models.BooleanField(default=False)
    codes = models.JSONField()  # by `Outcome`
    completion_url = models.URLField(_("Address to return to, with {code}"), max_length=500, blank=True)
    base_reward = models.DecimalField(
        _("Reward that the platform pays on approval"),
        max_digits=9,
        decimal_places=2,
        default=0,
        validators=[MinValueValidator(0)],
    )
    # Of people who have not consented, nothing is stored but these.
    arrival_count = models.PositiveIntegerField(default=0)
    declined_count = models.PositiveIntegerField(default=0)

    @property
    def is_active(self) -> bool:
        return not self.is_revoked and timezone.now() < self.expires_at


class Participant(models.Model):
    """An annotator who came through a join link. The row is created when they consent."""

    class Stage(models.TextChoices):
        APPROVAL = "approval", _("Awaiting approval")
        QUIZ = "quiz", _("Quiz")
        PRACTICE = "practice", _("Practice")
        WORK = "work", _("Chatting")
        QUESTIONNAIRE = "questionnaire", _("Questionnaire")

    CHATTING_STAGES = (Stage.PRACTICE, Stage.WORK)

    user = models.OneToOneField(User, models.PROTECT, primary_key=True, related_name="participant")
    project = models.ForeignKey(Project, models.CASCADE, related_name="participants")
    link = models.ForeignKey(JoinLink, models.CASCADE, related_name="participants")
    external_id = models.CharField(max_length=64, blank=True)
    study_id = models.CharField(max_length=64, blank=True)
    session_id = models.CharField(max_length=64, blank=True)
    consent_version = models.PositiveIntegerField()
    consent_language = models.CharField(max_length=10)
    joined_at = models.DateTimeField(default=timezone.now)
    seen_at = models.DateTimeField(default=timezone.now)
    stage = models.CharField(max_length=20, choices=Stage)  # the furthest reached
    outcome = models.CharField(max_length=20, choices=Outcome, blank=True)  # set once, with `code`
    code = models.CharField(max_length=64, blank=True)
    quiz_scores = models.JSONField(default=list)  # the percent right in each attempt
    dialogue_count = models.PositiveIntegerField(default=0)
    has_lost_partner = models.BooleanField(default=False)  # in the latest room
    wait_seconds = models.FloatField(default=0)  # since the latest room opened
    total_wait_seconds = models.FloatField(default=0)
    answers = models.JSONField(default=list)  # to the final questionnaire

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["project", "external_id"],
                condition=~models.Q(external_id=""),
                name="one_account_an_external_id",
            )
        ]

    @property
    def may_chat(self) -> bool:
        return not self.outcome and self.stage in self.CHATTING_STAGES


class Block(models.Model):
    """`user` reported `partner`. The two are never paired again."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="blocks")
    room = models.ForeignKey(Room, models.CASCADE, related_name="+")
    user = models.ForeignKey(User, models.CASCADE, related_name="+")
    partner = models.ForeignKey(User, models.CASCADE, related_name="+")
    reason = models.TextField()


class PaymentExport(models.Model):
    """A file for a platform's bulk tools. What it holds is in no later file."""

    class Kind(models.TextChoices):
        APPROVALS = "approvals", _("Approvals")
        BONUSES = "bonuses", _("Bonuses")

    link = models.ForeignKey(JoinLink, models.CASCADE, related_name="exports")
    kind = models.CharField(max_length=10, choices=Kind)
    created_at = models.DateTimeField(auto_now_add=True)
    content = models.TextField()

    @property
    def file_name(self) -> str:
        return f"{self.kind}-{self.pk}.csv"


class Payout(models.Model):
    export = models.ForeignKey(PaymentExport, models.CASCADE, related_name="payouts")
    participant = models.ForeignKey(Participant, models.CASCADE, related_name="payouts")
    amount: Any = models.DecimalField(**REQUIRED_MONEY)
