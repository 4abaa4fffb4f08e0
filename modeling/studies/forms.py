from typing import Any

from django import forms
from django.db.models import QuerySet
from django.utils.translation import gettext_lazy as _

from duologue.accounts.access import Access, get_administered_projects, get_project_members
from duologue.accounts.models import Project, User
from duologue.ui.versioned_forms import VersionedForm
from modeling.engine.settings import MAX_SEED
from modeling.fields import ModelCheckboxField
from modeling.models import Run, Study
from modeling.studies import creating, drafts
from modeling.studies.blinding import get_blind_members

_PAIRWISE_ITEMS = 200  # finds a win rate of 60%
_DEFAULT_QUESTIONS: dict[str, Any] = {
    Study.Kind.REPLY_PAIRS: _("Which is the better last reply?"),
    Study.Kind.DIALOGUE_PAIRS: _("Which dialogue is more natural?"),
}


class _RunCheckboxField(ModelCheckboxField):
    def label_from_instance(self, run: Any) -> str:
        release = _("Release %(number)s") % {"number": run.release.number}
        return f"{run.title} ({release})"


class _RaterChoiceForm(forms.Form):
    def __init__(self, data: Any, *, project: Project, raters: QuerySet[User]) -> None:
        super().__init__(data, initial={"raters": raters})
        self.fields["raters"] = ModelCheckboxField(get_project_members(project), label=_("Raters"))


class RatersForm(VersionedForm, _RaterChoiceForm):
    pass


class StudyForm(_RaterChoiceForm):
    items_per_source = forms.IntegerField(
        label=_("Items for each source"),
        initial=drafts.ITEMS_PER_SOURCE,
        min_value=1,
        max_value=creating.MAX_ITEMS_PER_SOURCE,
    )
    raters_per_item = forms.IntegerField(
        label=_("Raters for each item"),
        initial=drafts.RATERS_PER_ITEM,
        min_value=1,
        max_value=creating.MAX_RATERS_PER_ITEM,
    )
    seed = forms.IntegerField(label=_("Seed"), initial=0, min_value=0, max_value=MAX_SEED)

    def __init__(self, data: Any, *, access: Access, kind: str) -> None:
        super().__init__(data, project=access.project, raters=get_blind_members(access.project))
        self._access = access
        self._kind = kind
        if kind in Study.REPLY_KINDS:
            runs = (
                Run.objects.filter(project=access.project)
                .trained_on_data_of(access.user)
                .finished()
                .listed()
                .for_lists()
                .order_by("-release", "id")
            )
            self.fields["sources"] = _RunCheckboxField(runs, label=_("Runs"))
        else:
            self.fields["sources"] = ModelCheckboxField(get_administered_projects(access.user), label=_("Projects"))
        if kind in Study.PAIRWISE_KINDS:
            self._add_pairwise_fields()

    def _add_pairwise_fields(self) -> None:
        self.initial = {**self.initial, "items_per_source": _PAIRWISE_ITEMS}
        self.fields["items_per_source"].label = _("Comparisons for each pair of sources")
        self.fields["raters"].required = False
        self.fields["raters_per_item"] = forms.IntegerField(
            label=_("Raters for each item, or 0 for a model alone"),
            initial=1,
            min_value=0,
            max_value=creating.MAX_RATERS_PER_ITEM,
        )
        self.fields["attention_checks"] = forms.IntegerField(
            label=_("Attention checks"), initial=drafts.ATTENTION_CHECKS, min_value=0, max_value=20
        )
        self.fields["questions"] = forms.CharField(
            label=_("Questions"),
            help_text=_("One a line. Word each so that raters choose the better side."),
            initial=_DEFAULT_QUESTIONS[self._kind],
            widget=forms.Textarea({"rows": 2}),
            max_length=2000,
        )

    def clean_questions(self) -> list[str]:
        return list(dict.fromkeys(filter(None, map(str.strip, self.cleaned_data["questions"].splitlines()))))

    def save(self) -> Study:
        design_fields = {**self.cleaned_data, "raters": list(self.cleaned_data["raters"])}
        sources = list(design_fields.pop("sources"))
        design = drafts.StudyDesign(**design_fields)
        if self._kind in Study.REPLY_KINDS:
            return creating.create_reply_study(access=self._access, runs=sources, design=design)
        return creating.create_dialogue_study(access=self._access, projects=sources, design=design)
