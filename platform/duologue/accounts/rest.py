"""Shared REST API components: token authentication, pagination and exception handling."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import Any

from django.utils.translation import gettext as _
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from rest_framework import authentication, exceptions, pagination, views
from rest_framework.request import Request
from rest_framework.response import Response

from duologue.accounts.credentials import get_token_owner
from duologue.accounts.models import User
from duologue.database import is_disk_full_error
from duologue.errors import BadInput


class BearerTokenAuthentication(authentication.TokenAuthentication):
    keyword = "Bearer"

    def authenticate_credentials(self, key: str) -> tuple[User, None]:
        if user := get_token_owner(key):
            return user, None
        raise exceptions.AuthenticationFailed(_("This token is unknown or has been revoked."))


class BearerTokenScheme(OpenApiAuthenticationExtension):
    target_class = BearerTokenAuthentication
    name = "token"

    def get_security_definition(self, auto_schema: Any) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}


class IdCursorPagination(pagination.CursorPagination):
    """Cursor pagination, so that every page costs the same as the first."""

    ordering = "id"
    page_size = 50
    page_size_query_param = "limit"
    max_page_size = 1000

    def decode_cursor(self, request: Request) -> pagination.Cursor | None:
        cursor = super().decode_cursor(request)
        if cursor and cursor.position is not None and not re.fullmatch("[0-9]{1,18}", str(cursor.position)):
            raise exceptions.NotFound(self.invalid_cursor_message)
        return cursor

    def slice_ids_for_page(self, ids: Sequence[int], request: Request) -> Sequence[int]:
        """Return the slice of the ascending `ids` that determines the requested page and its links."""
        offset, is_backwards, position = self.decode_cursor(request) or (0, False, None)
        count = offset + (self.get_page_size(request) or 0) + 1
        if is_backwards:
            end = len(ids) if position is None else bisect_left(ids, int(position))
            return ids[:end][-count:]
        start = 0 if position is None else bisect_right(ids, int(position))
        return ids[start:][:count]


def handle_error(error: Exception, context: dict[str, Any]) -> Response | None:
    if is_disk_full_error(error):
        return Response({"detail": _("The disk is full.")}, status=507)
    if isinstance(error, BadInput):
        error = exceptions.ValidationError({"detail": str(error)})
    return views.exception_handler(error, context)
