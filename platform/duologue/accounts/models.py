from typing import Any, ClassVar

from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.core.serializers.json import DjangoJSONEncoder
from django.db import models
from django.db.models.functions import Lower
from django.utils import translation
from django.utils.translation import gettext_lazy as _


class UserManager(BaseUserManager["User"]):
    def get_by_natural_key(self, username: str | None) -> User:
        return self.filter_by_username(username or "").get()

    def filter_by_username(self, username: str) -> models.QuerySet[User]:
        return self.filter(username__iexact=User.normalize_username(username.strip()))


class User(AbstractBaseUser):
    username = models.CharField(_("Username"), max_length=40, unique=True)
    name = models.CharField(_("Name"), max_length=80, blank=True)
    is_site_admin = models.BooleanField(default=False)  # creates projects, and is an admin of each
    is_active = models.BooleanField(default=True)
    is_guest = models.BooleanField(default=False, db_default=False)  # came through a join link, and needs no password

    _password: str | None  # set by set_password(), until save()

    USERNAME_FIELD = "username"
    objects: ClassVar[UserManager] = UserManager()

    class Meta:
        constraints = [models.UniqueConstraint(Lower("username"), name="username_unique_in_any_case")]

    def __str__(self) -> str:
        return self.name or self.username

    def save(self, **kwargs: Any) -> None:
        if self.pk and self._password is not None:
            self.links.all().delete()
        super().save(**kwargs)


class Language(models.TextChoices):
    CHINESE = "zh", _("Chinese")
    ENGLISH = "en", _("English")


def override_language(language: str) -> translation.override:
    """For text that is stored or sent in a project's `language`, whatever the reader's."""
    return translation.override("zh-hans" if language == Language.CHINESE else "en")


class Project(models.Model):
    name = models.CharField(_("Name"), max_length=80, unique=True)
    language = models.CharField(
        _("Language of articles and dialogues"), max_length=2, choices=Language, default=Language.CHINESE
    )
    created_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return self.name


class Role(models.TextChoices):
    ANNOTATOR = "annotator", _("Annotator")
    REVIEWER = "reviewer", _("Reviewer")
    LEAD = "lead", _("Team lead")
    ADMIN = "admin", _("Admin")


class Team(models.Model):
    project = models.ForeignKey(Project, models.CASCADE, related_name="teams")
    name = models.CharField(max_length=80)

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint(fields=["project", "name"], name="one_team_a_name")]

    def __str__(self) -> str:
        return self.name


class Membership(models.Model):
    """A user's roles in a project. A member without roles has no access but stays in the member list."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="memberships")
    user = models.ForeignKey(User, models.CASCADE, related_name="memberships")
    is_annotator = models.BooleanField(default=False)
    is_reviewer = models.BooleanField(default=False)
    is_lead = models.BooleanField(default=False)
    is_admin = models.BooleanField(default=False)
    team = models.ForeignKey(Team, models.PROTECT, null=True, related_name="memberships")
    suspended = models.BooleanField(default=False)  # the roles are retained but grant no access
    suspension_counts = models.JSONField(null=True)  # of the latest automatic one: {rejected, reviewed}

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "user"], name="one_membership_a_project")]

    @property
    def suspension_reason(self) -> str:
        """Empty unless the suspension was automatic."""
        message = _("%(rejected)s of %(reviewed)s reviewed dialogues were returned or discarded.")
        return message % self.suspension_counts if self.suspended and self.suspension_counts else ""

    @property
    def is_staff(self) -> bool:
        return self.is_reviewer or self.is_lead or self.is_admin

    @property
    def roles(self) -> list[Role]:
        return [role for role in Role if getattr(self, f"is_{role}")]


class AuditEntry(models.Model):
    class Action(models.TextChoices):
        VERDICT = "verdict", _("Verdict")
        REOPENED = "reopened", _("Verdict reopened")
        WITHDRAWN = "withdrawn", _("Article withdrawn")
        CLEARED = "cleared", _("Personal data cleared")
        MASKED = "masked", _("Text masked")
        CITED = "cited", _("Citation corrected")
        WAIVED = "waived", _("Rule waived")
        RESERVED = "reserved", _("Articles reserved")
        GOLD = "gold", _("Gold dialogue")
        PUBLISHED = "published", _("Release published")
        UNDONE = "undone", _("Import undone")
        REASSIGNED = "reassigned", _("Work reassigned")
        BATCH = "batch", _("Batch")
        ARTICLES = "articles", _("Decision on articles")
        PERSON = "person", _("Role change")
        RENAMED = "renamed", _("Name change")
        REMOVED = "removed", _("Person removed")
        LINK = "link", _("Sign-in link issued")
        CROWD = "crowd", _("Crowd")
        SETTINGS = "settings", _("Setting change")

    project = models.ForeignKey(Project, models.CASCADE, related_name="audit")
    actor = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")  # null on the command line
    action = models.CharField(max_length=20, choices=Action)
    created_at = models.DateTimeField(auto_now_add=True)
    subject = models.TextField()
    details = models.JSONField(encoder=DjangoJSONEncoder)

    class Meta:
        indexes = [models.Index(fields=["project", "action", "id"], name="audit_actions")]


class SignInLink(models.Model):
    """A single-use link, deleted when used. With user=None, it creates the first admin."""

    user = models.ForeignKey(User, models.CASCADE, null=True, related_name="links")
    issuer = models.ForeignKey(User, models.CASCADE, null=True, related_name="+")  # null on the command line
    secret_hash = models.CharField(max_length=64, unique=True)
    expires_at = models.DateTimeField()


class ApiToken(models.Model):
    user = models.ForeignKey(User, models.CASCADE, related_name="tokens")
    name = models.CharField(_("What it is for"), max_length=80)
    secret_hash = models.CharField(max_length=64, unique=True)
    created_at = models.DateTimeField(auto_now_add=True)
