"""List filters, shared by the pages and the API."""

from datetime import date, datetime, time
from functools import cached_property
from typing import Any

import django_filters
from django.db.models import F, Q, QuerySet
from django.dispatch import Signal
from django.utils.timezone import make_aware
from django.utils.translation import gettext as _

from corpus.dialogues.queries import build_name_filter, get_authored_dialogues
from corpus.dialogues.waiting import WaitReason, annotate_wait_reasons
from corpus.models import Article, Dialogue, ExternalAuthorship, Flag
from corpus.models.subsets import MAX_NAME_LENGTH
from corpus.search.text_collections import ARTICLE_COLLECTION, DIALOGUE_COLLECTION, SearchCollection
from corpus.search.text_search import TextSearch
from duologue.accounts.access import Access
from duologue.arrays import fetch_int_column
from duologue.database import InArray
from duologue.errors import BadInput
from duologue.text.ngrams import sort_distinct

# Sent with `access` before a search of dialogues. If a receiver returns True, the search finds nothing.
search_requested = Signal()
# Sent with `access` and `is_review_page`. Each receiver returns the ids of dialogues to leave out.
dialogues_requested = Signal()


def exclude_hidden_dialogues(
    dialogues: QuerySet[Dialogue], access: Access, *, is_review_page: bool
) -> QuerySet[Dialogue]:
    for _receiver, hidden_ids in dialogues_requested.send(Dialogue, access=access, is_review_page=is_review_page):
        dialogues = dialogues.exclude(id__in=hidden_ids) if hidden_ids else dialogues
    return dialogues


class SearchFilterSet(django_filters.FilterSet):
    """`search` is not applied to `qs`: the caller paginates the matching ids, since sending all to SQL is slow."""

    collection: SearchCollection
    search = django_filters.CharFilter(method=lambda queryset, name, query: queryset, max_length=200)
    import_id = django_filters.NumberFilter(
        method="filter_import", min_value=0, max_value=2**63 - 1, help_text="Only the rows that this import stored."
    )

    def filter_import(self, rows: QuerySet[Any], name: str, import_id: int) -> QuerySet[Any]:
        record = self.request.access.project.imports.filter(pk=int(import_id)).first()
        return rows.filter(InArray("id", list(record.get_ids(f"created_{self.collection.name}")) if record else []))

    def build_search(self) -> TextSearch | None:
        self.is_valid()
        query = self.form.cleaned_data.get("search")
        return TextSearch(self.collection, self.request.access.project.pk, query) if query else None


class ArticleFilterSet(SearchFilterSet):
    collection = ARTICLE_COLLECTION
    guess = django_filters.CharFilter(method="filter_guess", help_text="A category that was guessed, or `any`.")

    class Meta:
        model = Article
        fields = ["status", "reason", "topic", "document_id"]

    def filter_guess(self, articles: QuerySet[Any], name: str, category: str) -> QuerySet[Any]:
        return articles.exclude(guess="") if category == "any" else articles.filter(guess=category)

    def find_held_ids(self) -> list[int]:
        if not self.is_valid():  # an ignored filter would select too much
            raise BadInput(_("The server did not understand this. Reload the page."))
        held = self.qs.filter(status=Article.Status.HELD).order_by("id")
        search = self.build_search()
        return search.find_ids(held).tolist() if search else list(held.values_list("id", flat=True))


class DialogueFilterSet(SearchFilterSet):
    collection = DIALOGUE_COLLECTION
    annotator = django_filters.NumberFilter(method="filter_annotator", min_value=0, max_value=2**63 - 1)
    name = django_filters.CharFilter(method="filter_name", max_length=250, help_text="The id in the imported file.")
    waits_for = django_filters.ChoiceFilter(method="filter_wait_reason", choices=WaitReason.choices)
    batch = django_filters.NumberFilter(min_value=0, max_value=2**63 - 1, decimal_places=0)
    flag = django_filters.ChoiceFilter(
        method="filter_flag", choices=[("any", "any"), ("none", "none"), *Flag.Kind.choices]
    )
    team = django_filters.CharFilter(method="filter_team", max_length=80, help_text="Its name.")
    author = django_filters.NumberFilter(
        method="filter_author", min_value=0, max_value=2**63 - 1, help_text="The `id` of a supplier's author."
    )
    tag = django_filters.CharFilter(method="filter_tag", max_length=MAX_NAME_LENGTH)
    since = django_filters.DateFilter(method="filter_day")
    until = django_filters.DateFilter(method="filter_day")

    class Meta:
        model = Dialogue
        fields = ["state", "topic", "origin"]

    @cached_property
    def is_search_blocked(self) -> bool:
        is_search = bool(self.data.get("search"))
        return is_search and any(
            answer for _receiver, answer in search_requested.send(Dialogue, access=self.request.access)
        )

    def filter_queryset(self, queryset: QuerySet[Any]) -> QuerySet[Any]:
        queryset = exclude_hidden_dialogues(queryset, self.request.access, is_review_page=False)
        return queryset.none() if self.is_search_blocked else super().filter_queryset(queryset)

    def build_search(self) -> TextSearch | None:
        return None if self.is_search_blocked else super().build_search()

    def filter_annotator(self, dialogues: QuerySet[Any], name: str, user_id: int) -> QuerySet[Any]:
        """Matches nothing unless the requester oversees `user_id`: reviewers must not learn who wrote what."""
        access = self.request.access
        member = access.get_visible_memberships().filter(user=int(user_id)).first()
        return dialogues & get_authored_dialogues(access.project, member.user) if member else dialogues.none()

    def filter_flag(self, dialogues: QuerySet[Any], name: str, kind: str) -> QuerySet[Any]:
        """Only reviewers see flags."""
        if not self.request.access.can_review:
            return dialogues.none()
        flags = Flag.objects.filter(revision__number=F("revision__dialogue__revision_number"))
        flags = flags if kind in ("any", "none") else flags.filter(kind=kind)
        # Read once, since a subquery would run again for a page's count and for its rows.
        is_flagged = InArray("id", sort_distinct(fetch_int_column(flags, "revision__dialogue")).tolist())
        return dialogues.exclude(is_flagged) if kind == "none" else dialogues.filter(is_flagged)

    def filter_team(self, dialogues: QuerySet[Any], name: str, team_name: str) -> QuerySet[Any]:
        """Only for admins, like `filter_annotator`."""
        access = self.request.access
        team = access.project.teams.filter(name=team_name).first() if access.can_manage else None
        return dialogues.filter(Q(team=team) | Q(partner_team=team)) if team else dialogues.none()

    def filter_author(self, dialogues: QuerySet[Any], name: str, author_id: int) -> QuerySet[Any]:
        access = self.request.access
        authorships = ExternalAuthorship.objects.filter(author=int(author_id))
        if not access.can_manage:
            authorships = authorships.filter(author__team=access.team_id if access.leads_team else 0)
        return dialogues.filter(id__in=authorships.values("dialogue"))

    def filter_tag(self, dialogues: QuerySet[Any], name: str, tag_name: str) -> QuerySet[Any]:
        access = self.request.access
        tags = access.project.tags.filter(name=tag_name)
        return dialogues.filter(id__in=tags.values("dialogue")) if access.can_review else dialogues.none()

    def filter_name(self, dialogues: QuerySet[Any], name: str, original_id: str) -> QuerySet[Any]:
        return dialogues.filter(build_name_filter(self.request.access.project, original_id))

    def filter_wait_reason(self, dialogues: QuerySet[Any], name: str, reason: str) -> QuerySet[Any]:
        undecided = annotate_wait_reasons(self.request.access.project.pk, dialogues)
        return dialogues.filter(id__in=undecided.filter(wait_reason=reason).values("id"))  # type: ignore[misc]

    def filter_day(self, dialogues: QuerySet[Any], name: str, day: date) -> QuerySet[Any]:
        day = min(max(day, date(2000, 1, 1)), date(9000, 1, 1))
        if name == "since":
            return dialogues.filter(created_at__gte=make_aware(datetime.combine(day, time.min)))
        return dialogues.filter(created_at__lte=make_aware(datetime.combine(day, time.max)))
