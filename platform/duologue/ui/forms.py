from collections.abc import Iterator
from contextlib import contextmanager

from django.forms import BaseForm
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect
from django.utils.http import url_has_allowed_host_and_scheme

from duologue.errors import BadInput


def get_post_data(request: HttpRequest, form_name: str = "") -> QueryDict | None:
    """Return the POST data to bind, or None. With `form_name`, the submit button's `form` value must equal it."""
    is_this_form = not form_name or request.POST.get("form") == form_name
    return request.POST if request.method == "POST" and is_this_form else None


@contextmanager
def capture_form_errors(form: BaseForm) -> Iterator[None]:
    """Add a BadInput raised in the block to the errors of `form`, which retains the user's input."""
    try:
        yield
    except BadInput as error:
        form.add_error(None, str(error))


def get_referrer(request: HttpRequest) -> str:
    """Return the referrer, including its query string, or "" if it is missing or external."""
    referrer = request.headers.get("Referer", "")
    return referrer if url_has_allowed_host_and_scheme(referrer, request.get_host()) else ""


def redirect_back(request: HttpRequest, fallback_route: str, *arguments: int) -> HttpResponse:
    referrer = get_referrer(request)
    return redirect(referrer) if referrer else redirect(fallback_route, *arguments)
