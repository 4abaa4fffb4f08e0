from django.urls import path

from modeling.views import chat, experiments, exports, leaderboard, rating, runs, studies

app_name = "modeling"
urlpatterns = [
    path("runs/", runs.list_runs, name="runs"),
    path("runs/<id:run_id>/resume/", runs.resume_run, name="resume"),
    path("runs/<id:run_id>/archive/", runs.archive_run, name="archive"),
    path("runs/cancel/", runs.cancel_runs, name="cancel_runs"),
    path("runs/<id:run_id>/download/", runs.download_run, name="download"),
    path("runs/<id:run_id>/chat/", chat.show_chat, name="chat"),
    path("leaderboard/", leaderboard.show_leaderboard, name="leaderboard"),
    path("leaderboard/comparison/", leaderboard.compare_leaderboard_rows, name="comparison"),
    path("experiments/", experiments.list_experiments, name="experiments"),
    path("experiments/<id:experiment_id>/", experiments.show_experiment, name="experiment"),
    path("experiments/<id:experiment_id>/resume/", experiments.resume_experiment, name="resume_experiment"),
    path("replies/", leaderboard.compare_replies, name="replies"),
    path("releases/<id:release_id>/contexts/", leaderboard.download_contexts, name="contexts"),
    path("releases/<id:release_id>/upload/", leaderboard.upload_reply_file, name="upload"),
    path("releases/<id:release_id>/export/", exports.export_release, name="export"),
    path("runs/<id:run_id>/groups/", runs.score_groups, name="groups"),
    path("studies/", studies.list_studies, name="studies"),
    path("studies/<id:study_id>/", studies.show_study, name="study"),
    path("studies/<id:study_id>/close/", studies.close_study, name="close_study"),
    path("studies/<id:study_id>/ratings/", studies.download_ratings, name="ratings"),
    path("studies/<id:study_id>/model-raters/", studies.add_model_rater, name="model_raters"),
    path("rate/", rating.list_assigned_studies, name="to_rate"),
    path("rate/<id:study_id>/", rating.rate_item, name="rate"),
]
