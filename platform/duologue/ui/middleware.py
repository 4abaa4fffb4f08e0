from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.deprecation import MiddlewareMixin
from django.utils.translation import gettext as _

from duologue.database import is_disk_full_error
from duologue.errors import BadInput
from duologue.ui.forms import redirect_back


class BadInputMiddleware(MiddlewareMixin):
    """Displays a BadInput as a message on the referring page after a POST, and as a 400 page otherwise."""

    # As the innermost one, it makes all middleware run in one thread, instead of changing threads for each hook.
    async_capable = False

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if is_disk_full_error(error):
            return render(request, "400.html", {"cause": _("The disk is full.")}, status=507)
        if not isinstance(error, BadInput):
            return None
        if request.method == "POST":
            messages.error(request, str(error))
            return redirect_back(request, "home")
        return render(request, "400.html", {"cause": str(error)}, status=400)
