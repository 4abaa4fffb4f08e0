from django.urls import URLPattern, URLResolver, include, path, register_converter
from django.views.i18n import set_language

from duologue.site import monitoring, views
from duologue.site.crowd import admin_views, participant_views
from duologue.site.project_settings import views as settings_views
from duologue.ui.converters import IdConverter

register_converter(IdConverter, "id")

project_patterns: list[URLPattern | URLResolver] = [
    path("", views.redirect_project_home, name="project"),
    path("overview/", views.show_overview, name="overview"),
    path("people/<id:user_id>/remove/", views.confirm_removal, name="remove"),
    path("settings/", settings_views.show_settings, name="settings"),
    path("settings/settings.toml", settings_views.download_settings, name="export_settings"),
    path("settings/protocol/", settings_views.edit_protocol, name="protocol"),
    path("settings/crowd/", settings_views.edit_crowd_settings, name="crowd_settings"),
    path("settings/rates/", settings_views.edit_team_rates, name="team_rates"),
    path("crowd/", admin_views.list_links, name="crowd"),
    path("crowd/<id:link_id>/", admin_views.show_link, name="join_link"),
    path("crowd/<id:link_id>/action/", admin_views.act_on_link, name="link_action"),
    path("crowd/<id:link_id>/qr.svg", admin_views.show_qr_code, name="qr_code"),
    path("crowd/<id:link_id>/participants.csv", admin_views.download_participants, name="participants"),
    path("crowd/payments/<id:payment_id>.csv", admin_views.download_payments, name="payments"),
    path("participation/", participant_views.show_participation, name="participation"),
    path("participation/data.json", participant_views.download_own_data, name="own_data"),
    path("participation/withdraw/", participant_views.withdraw_own_data, name="withdraw_own_data"),
    path("", include("corpus.urls")),
    path("", include("annotation.urls")),
    path("", include("modeling.urls")),
    path("", include("duologue.jobs.urls")),
]
urlpatterns = [
    path("", views.redirect_home, name="home"),
    path("healthz", monitoring.check_health, name="health"),
    path("metrics", monitoring.export_metrics, name="metrics"),
    path("language/", set_language, name="set_language"),
    path("join/<slug:token>", participant_views.join_project, name="join"),
    path("resume/<id:user_id>/<slug:secret>", participant_views.resume_participation, name="resume"),
    path("", include("duologue.accounts.urls")),
    path("p/<id:project_id>/", include(project_patterns)),
    path("api/", include("duologue.site.api")),
]
