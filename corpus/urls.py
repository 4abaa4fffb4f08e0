from django.urls import path

from corpus.views import articles, dialogues, imports, releases, reports

app_name = "corpus"
urlpatterns = [
    path("articles/", articles.list_articles, name="articles"),
    path("articles/<id:article_id>/", articles.show_article, name="article"),
    path("articles/label/", articles.label_articles, name="label"),
    path("articles/decide/", articles.submit_decisions, name="decide"),
    path("articles/import/", imports.upload_files, name="upload"),
    path("articles/import/<id:upload_id>/", imports.preview_import, name="preview"),
    path("corpus/import/<id:upload_id>/", imports.preview_corpus, name="preview_corpus"),
    path("imports/<id:import_id>/undo/", imports.undo_import, name="undo_import"),
    path("articles/filter/", imports.edit_filter_settings, name="filter"),
    path("articles/filter/<id:job_id>/apply/", imports.apply_filter, name="apply_filter"),
    path("dialogues/", dialogues.list_dialogues, name="dialogues"),
    path("report/", reports.show_report, name="report"),
    path("report/dialogues/", reports.show_ranking, name="ranking"),
    path("report/compare/", reports.compare_projects, name="compare"),
    path("releases/", releases.list_releases, name="releases"),
    path("releases/<id:release_id>/download/", releases.download_release, name="download"),
    path("releases/<id:release_id>/publish/", releases.publish_release, name="publish"),
    path("releases/card/", releases.edit_card, name="card"),
    path("exports/<id:export_id>/", releases.download_export, name="export"),
]
