import numpy as np
from django.db.models import Prefetch, QuerySet
from django.http import HttpResponse
from django.shortcuts import render

from corpus.article_visibility import attach_visible_articles
from corpus.dialogues.queries import build_name_filter, count_by_state, get_dialogue_topics, get_visible_dialogues
from corpus.dialogues.waiting import get_wait_reasons
from corpus.filters import DialogueFilterSet
from corpus.models import Dialogue, Flag, Import, Revision, Verdict
from corpus.search.text_search import TextSearch
from corpus.subsets import get_tag_names
from duologue.accounts.access import Access, ProjectRequest, project_view
from duologue.arrays import IntArray
from duologue.ui.pagination import paginate_items


def _search_by_state(search: TextSearch, dialogues: QuerySet[Dialogue], state: str) -> tuple[dict[str, int], IntArray]:
    """The match count of each state, and the ranked matching ids: those in `state`, or else all."""
    ids_by_state = search.find_ids_by_value(dialogues, "state", Dialogue.State.values)
    ids = ids_by_state[state] if state in ids_by_state else np.sort(np.concatenate(list(ids_by_state.values())))
    return {value: len(state_ids) for value, state_ids in ids_by_state.items()}, search.rank_ids(ids)


def _get_snippet(search: TextSearch | None, revision: Revision) -> tuple[str, list[tuple[int, int, str]]]:
    if search is None:
        return "", []
    return search.get_snippet([*(utterance["text"] for utterance in revision.utterances), revision.scenario])


def _find_named_dialogues(access: Access, original_id: str) -> list[Dialogue]:
    dialogues = get_visible_dialogues(access).filter(build_name_filter(access.project, original_id))
    return attach_visible_articles(access, dialogues.select_related("article"))


def _get_annotator_choices(access: Access) -> list[tuple[str, str]]:
    members = (
        access.get_visible_memberships().order_by("user__username").values_list("user", "user__name", "user__username")
    )
    return [(str(user_id), name or username) for user_id, name, username in members]


@project_view("is_member")
def list_dialogues(request: ProjectRequest) -> HttpResponse:
    access = request.access
    query_parameters = request.GET.dict()
    state = query_parameters.pop("state", "")
    filterset = DialogueFilterSet(query_parameters, get_visible_dialogues(access).order_by("-id"), request=request)
    filtered = filterset.qs
    search = filterset.build_search()
    counts, ids = _search_by_state(search, filtered, state) if search else (count_by_state(filtered.order_by()), None)
    objections = Prefetch("verdicts", Verdict.objects.filter(in_force=True).exclude(decision="accept"), "objections")
    revisions = Revision.objects.all() if search else Revision.objects.only("dialogue", "number")
    filtered = filtered.select_related("article").prefetch_related(
        Prefetch("revisions", revisions.prefetch_related(objections))
    )
    if state in counts:
        page = paginate_items(request, filtered.filter(state=state), count=counts[state], ids=ids)
    else:
        page = paginate_items(request, filtered, count=sum(counts.values()), ids=ids)
    wait_reasons = get_wait_reasons(request.project.pk, attach_visible_articles(access, page))
    context = {
        "page": page,
        "rows": [
            (dialogue, wait_reasons.get(dialogue.pk), *_get_snippet(search, dialogue.revision)) for dialogue in page
        ],
        "named": _find_named_dialogues(access, filterset.form.cleaned_data["search"]) if search else [],
        "states": [(value, label, counts[value]) for value, label in Dialogue.State.choices if counts[value]],
        "topics": get_dialogue_topics(request.project),
        "people": _get_annotator_choices(access) if access.can_oversee else [],
        "errors": filterset.errors,
        "is_search_blocked": filterset.is_search_blocked,
    }
    if access.can_review:
        context |= {"flag_kinds": Flag.Kind.choices, "origins": Dialogue.Origin.choices}
        context["has_unscanned"] = bool(request.GET.get("flag")) and request.project.imported_corpora.exists()
        context |= {"tag_names": get_tag_names(request.project), "subsets": request.project.subsets.all()}
    if access.can_manage:
        context["has_deliveries"] = request.project.imports.filter(kind=Import.Kind.DELIVERY).exists()
        context["team_names"] = request.project.teams.order_by("name").values_list("name", flat=True)
    return render(request, "corpus/dialogues.html", context)
