from collections.abc import Callable
from typing import Any
from urllib.parse import urlencode

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.deprecation import MiddlewareMixin
from django_htmx.http import HttpResponseClientRedirect

from duologue.ui.forms import get_referrer

_EXEMPT_VIEW_NAMES = {"accounts:password", "accounts:link", "accounts:sign_out", "set_language"}


class RequirePasswordMiddleware(MiddlewareMixin):
    """Redirect a user without a password to set one: a sign-in link works only once."""

    def process_view(self, request: HttpRequest, view: Callable[..., Any], *arguments: Any) -> HttpResponse | None:
        user = request.user
        if not user.is_authenticated or user.has_usable_password() or user.is_guest:
            return None
        match = request.resolver_match
        if match and match.view_name in _EXEMPT_VIEW_NAMES:
            return None
        return redirect("accounts:password")


class SignInRedirectMiddleware(MiddlewareMixin):
    """After a session has expired, sign-in returns to the page, and not to its fragment's or its form's URL."""

    def process_response(self, request: HttpRequest, response: HttpResponse) -> HttpResponse:
        is_fragment = "HX-Request" in request.headers
        if request.method == "GET" and not is_fragment:
            return response
        sign_in_path = reverse("accounts:sign_in")
        if not response.get("Location", "").startswith(f"{sign_in_path}?"):
            return response
        location = f"{sign_in_path}?{urlencode({'next': get_referrer(request) or '/'})}"
        return HttpResponseClientRedirect(location) if is_fragment else redirect(location)
