"""Browsing articles, and deciding on them."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST

from corpus import jobs
from corpus.articles import queries
from corpus.articles.decisions import MAX_DECISIONS, check_decision, decide_articles, get_decision_choices
from corpus.articles.training import count_training_examples
from corpus.filters import ArticleFilterSet
from corpus.forms import DecisionForm, QuotaForm
from corpus.models import Article, ArticleSettings
from duologue.accounts.access import ProjectRequest, project_view
from duologue.accounts.locks import lock_on_post
from duologue.errors import BadInput
from duologue.jobs.models import Job
from duologue.jobs.views import start_job
from duologue.ui.forms import get_post_data, redirect_back
from duologue.ui.pagination import paginate_items
from duologue.ui.versioned_forms import read_version
from duologue.versions import check_conflicts


@project_view("can_manage")
@lock_on_post
def list_articles(request: ProjectRequest) -> HttpResponse:
    settings = ArticleSettings.get_for_project(request.project)
    quota_form = QuotaForm(get_post_data(request), instance=settings)
    if quota_form.is_valid():
        quota_form.save_quotas(request.user)
        messages.success(request, _("The quotas are saved."))
        return redirect("corpus:articles", request.project.pk)
    funnel = queries.count_articles_by_outcome(request.project)
    articles = request.project.articles.defer("fingerprint").order_by("-id")
    filterset = ArticleFilterSet(request.GET, articles, request=request)
    filtered = filterset.qs
    search = filterset.build_search()
    page = paginate_items(
        request, filtered, size=30, ids=search.rank_ids(search.find_ids(filtered)) if search else None
    )
    taxonomy = settings.build_taxonomy()
    context = {
        "rows": [(article, *(search.get_snippet([article.text]) if search else ("", []))) for article in page],
        "funnel": funnel,
        "total": sum(row["count"] for row in funnel),
        "held": sum(row["count"] for row in funnel if row["status"] == Article.Status.HELD),
        "histogram": queries.build_length_histogram(settings),
        "supply": [(row, quota_form[row.topic]) for row in queries.get_topic_supply(settings)],
        "quota_form": quota_form,
        "page": page,
        "categories": taxonomy.get_choices(taxonomy.categories),
        "statuses": Article.Status.choices,
        "decisions": get_decision_choices(taxonomy),
        "topics": settings.topics,
    }
    return render(request, "corpus/articles.html", context)


@project_view("can_manage")
def show_article(request: ProjectRequest, article_id: int) -> HttpResponse:
    article = get_object_or_404(request.project.articles, pk=article_id)
    taxonomy = ArticleSettings.get_for_project(request.project).build_taxonomy()
    context = {
        "article": article,
        "original": request.project.articles.filter(digest=article.duplicate_of or 0).first(),
        "dialogues": article.dialogues.order_by("id")[:50],
        "decisions": get_decision_choices(taxonomy),
        "topics": taxonomy.topics,
    }
    return render(request, "corpus/article.html", context)


@project_view("can_manage")
def label_articles(request: ProjectRequest) -> HttpResponse:
    active_jobs = request.project.jobs.filter(kind=jobs.GUESS_AGAIN.name, state__in=Job.ACTIVE)
    if job := active_jobs.first():
        return render(request, "corpus/label.html", {"job": job})
    settings = ArticleSettings.get_for_project(request.project)
    taxonomy = settings.build_taxonomy()
    counts = count_training_examples(settings)
    context = {
        "suggested": queries.suggest_articles_to_label(request.project, counts),
        "missing": queries.count_missing_examples(counts, taxonomy),
        "accepted": request.project.articles.filter(status=Article.Status.ACCEPTED).count(),
        "held": request.project.articles.filter(status=Article.Status.HELD).count(),
        "offered": list(dict.fromkeys([*taxonomy.topics, *taxonomy.sensitive, "other"])),
    }
    return render(request, "corpus/label.html", context)


@require_POST
@project_view("can_manage")
def submit_decisions(request: ProjectRequest) -> HttpResponse:
    if "all_held" in request.POST and request.POST.get("category"):
        category = check_decision(
            request.POST["category"], ArticleSettings.get_for_project(request.project).build_taxonomy()
        )
        article_ids = ArticleFilterSet(request.GET, request.project.articles.all(), request=request).find_held_ids()
        return start_job(request, jobs.DECIDE_ARTICLES, article_ids=article_ids, category=category)
    form = DecisionForm(request.POST)
    if not form.is_valid():
        raise BadInput(_("Choose at least one article and a category."))
    categories = form.cleaned_data["categories"]
    articles = {
        str(article.pk): article for article in request.project.articles.filter(id__in=list(categories)[:MAX_DECISIONS])
    }
    stored = {name: article.decision for name, article in articles.items()}
    labels = {name: f"“{article.headline}”" for name, article in articles.items()}
    check_conflicts(
        read_version(request.POST, stored), stored, {name: categories[int(name)] for name in articles}, labels
    )
    outcome_counts = decide_articles(project=request.project, user=request.user, **form.cleaned_data)
    outcome_names = dict(Article.Status.choices + Article.Reason.choices)
    messages.success(
        request, " · ".join(f"{outcome_names[outcome]} {count}" for outcome, count in outcome_counts.items())
    )
    return redirect_back(request, "corpus:articles", request.project.pk)
