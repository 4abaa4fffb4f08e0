"""Configuration and pooling of database connections."""

from collections.abc import Callable
from queue import Empty, Full, LifoQueue
from typing import Any

from django.core.handlers.asgi import ASGIRequest
from django.db import DEFAULT_DB_ALIAS, connections
from django.db.backends.base.base import BaseDatabaseWrapper
from django.http import HttpRequest, HttpResponse

MAX_IDLE_CONNECTIONS = 8
_MAX_AGE_SECONDS = 300


def set_random_page_cost(connection: BaseDatabaseWrapper, **_: Any) -> None:
    """The default `random_page_cost` assumes a spinning disk, and favours table scans over index-only scans.

    It is the only session state, and changes no result, so pgbouncer's transaction mode is safe.
    """
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("SET random_page_cost = 1.1")


class ConnectionPool:
    """Middleware that pools connections. Django's own pool needs psycopg 3.

    Under ASGI each request runs in a new thread, and would otherwise open a new connection with cold caches.
    """

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self._get_response = get_response
        self._idle_connections = LifoQueue[BaseDatabaseWrapper](MAX_IDLE_CONNECTIONS)

    def __call__(self, request: HttpRequest) -> HttpResponse:
        if not isinstance(request, ASGIRequest):
            return self._get_response(request)
        connection = self._acquire_connection()
        connections[DEFAULT_DB_ALIAS] = connection
        try:
            return self._get_response(request)
        finally:
            del connections[DEFAULT_DB_ALIAS]
            try:
                self._idle_connections.put_nowait(connection)
            except Full:
                connection.close()

    def _acquire_connection(self) -> BaseDatabaseWrapper:
        try:
            connection = self._idle_connections.get_nowait()
        except Empty:
            connection = connections[DEFAULT_DB_ALIAS].copy()
            connection.settings_dict |= {"CONN_MAX_AGE": _MAX_AGE_SECONDS, "CONN_HEALTH_CHECKS": True}
            connection.inc_thread_sharing()
        connection.close_if_unusable_or_obsolete()
        return connection
