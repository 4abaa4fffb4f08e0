"""Views for the current user's credentials: sign-in links, password and API tokens."""

from django.contrib import messages
from django.contrib.auth import login, update_session_auth_hash
from django.contrib.auth.decorators import login_required
from django.contrib.auth.forms import PasswordChangeForm, SetPasswordForm
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from duologue.accounts import credentials
from duologue.accounts.access import UserRequest
from duologue.accounts.forms import FirstAdminForm, TokenForm
from duologue.accounts.models import ApiToken
from duologue.ui.forms import get_post_data

_AUTH_BACKEND = "django.contrib.auth.backends.ModelBackend"


@never_cache
def sign_in_with_link(request: HttpRequest, secret: str) -> HttpResponse:
    """Only a POST consumes the link, because chat apps fetch links automatically."""
    sign_in_link = credentials.find_link(secret)
    if sign_in_link is None:
        return render(request, "accounts/link_gone.html", status=410)
    if sign_in_link.user is None:
        return _register_first_admin(request, secret)
    if request.method != "POST":
        return render(request, "accounts/link.html", {"person": sign_in_link.user})
    credentials.consume_link(secret=secret, user=sign_in_link.user)
    login(request, sign_in_link.user, _AUTH_BACKEND)
    return redirect("accounts:password")


def _register_first_admin(request: HttpRequest, secret: str) -> HttpResponse:
    form = FirstAdminForm(get_post_data(request))
    if not form.is_valid():
        return render(request, "accounts/first_admin.html", {"form": form})
    user = form.save(commit=False)
    credentials.create_first_admin(secret=secret, user=user)
    login(request, user, _AUTH_BACKEND)
    return redirect("accounts:projects")


@login_required
def change_password(request: UserRequest) -> HttpResponse:
    form_class = PasswordChangeForm if request.user.has_usable_password() else SetPasswordForm
    form = form_class(request.user, get_post_data(request))
    if not form.is_valid():
        return render(request, "accounts/password.html", {"form": form})
    update_session_auth_hash(request, form.save())
    messages.success(request, _("Your password is saved."))
    return redirect("home")


@never_cache
@login_required
def show_account(request: UserRequest) -> HttpResponse:
    form = TokenForm(get_post_data(request), instance=ApiToken(user=request.user))
    secret = None
    if form.is_valid():
        secret = credentials.issue_token(user=request.user, name=form.cleaned_data["name"])
        form = TokenForm()
    context = {"form": form, "secret": secret, "tokens": request.user.tokens.order_by("id")}
    return render(request, "accounts/account.html", context)


@require_POST
@login_required
def revoke_token(request: UserRequest, token_id: int) -> HttpResponse:
    request.user.tokens.filter(pk=token_id).delete()
    return redirect("accounts:account")
