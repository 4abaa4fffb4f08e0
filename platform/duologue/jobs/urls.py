from django.urls import path

from duologue.jobs import views, webhook_views

app_name = "jobs"
urlpatterns = [
    path("settings/webhooks/", webhook_views.edit_webhooks, name="webhooks"),
    path("jobs/", views.list_jobs, name="jobs"),
    path("jobs/<id:job_id>/", views.show_job, name="job"),
    path("jobs/<id:job_id>/progress/", views.show_job_progress, name="progress"),
    path("jobs/<id:job_id>/cancel/", views.cancel_job, name="cancel"),
]
