from django.contrib.auth.views import LoginView, LogoutView
from django.urls import path

from duologue.accounts.views import members, projects, sign_in

app_name = "accounts"
urlpatterns = [
    path("sign-in/", LoginView.as_view(template_name="accounts/sign_in.html"), name="sign_in"),
    path("sign-out/", LogoutView.as_view(), name="sign_out"),
    path("link/<str:secret>", sign_in.sign_in_with_link, name="link"),
    path("account/", sign_in.show_account, name="account"),
    path("account/password/", sign_in.change_password, name="password"),
    path("account/tokens/<id:token_id>/revoke/", sign_in.revoke_token, name="revoke_token"),
    path("projects/", projects.list_projects, name="projects"),
    path("p/<id:project_id>/people/", members.list_members, name="people"),
    path("p/<id:project_id>/people/links/", members.reissue_unused_links, name="reissue_unused_links"),
    path("p/<id:project_id>/people/<id:user_id>/roles/", members.set_roles, name="set_roles"),
    path("p/<id:project_id>/people/<id:user_id>/link/", members.reissue_link, name="reissue_link"),
    path("p/<id:project_id>/people/<id:user_id>/suspend/", members.set_suspended, name="suspend"),
    path("p/<id:project_id>/people/<id:user_id>/name/", members.rename_member, name="rename"),
    path("p/<id:project_id>/people/roster/", members.confirm_roster, name="confirm_roster"),
    path("p/<id:project_id>/audit/", projects.show_audit_log, name="audit"),
]
