"""Rejects an oversized or forbidden request by its headers. Django would first write the whole body to disk."""

import asyncio
import re
from typing import Any

from django.conf import settings

from duologue.files.limits import GIGABYTE, MAX_BYTES

_UPLOAD_PATH = re.compile(
    r"/p/\d+/.*(import|upload)/|/api/v1/projects/\d+/(imports|deliveries|leaderboards/\d+/replies)/"
)
_REFUSAL_STATUSES = (301, 302, 401, 403, 404)  # a redirect leads to the sign-in page


async def _get_access_refusal(application: Any, scope: Any) -> list[dict[str, Any]]:
    """Sends the request as a GET without its body, and returns the response's events if it denies access."""
    requests: asyncio.Queue[dict[str, Any]] = asyncio.Queue()
    requests.put_nowait({"type": "http.request"})
    events = []

    async def collect(event: dict[str, Any]) -> None:
        events.append(event)

    headers = [header for header in scope["headers"] if header[0] not in (b"content-length", b"content-type")]
    await application(scope | {"method": "GET", "headers": headers}, requests.get, collect)
    start, *body = events
    if start["status"] not in _REFUSAL_STATUSES:
        return []
    return [start | {"headers": [*start["headers"], (b"connection", b"close")]}, *body]


def limit_body_size(application: Any) -> Any:
    async def limited_application(scope: Any, receive: Any, send: Any) -> None:
        headers = dict(scope["headers"])
        is_upload = _UPLOAD_PATH.match(scope["path"])
        max_bytes = settings.DATA_UPLOAD_MAX_MEMORY_SIZE + (MAX_BYTES if is_upload else 0)
        size = int(headers.get(b"content-length", 0))
        is_spooled = size > settings.FILE_UPLOAD_MAX_MEMORY_SIZE
        if b"transfer-encoding" in headers:
            status, message = 411, "Send the body with a Content-Length."
        elif size > max_bytes:
            limit = f"{MAX_BYTES // GIGABYTE} GB" if is_upload else "10 MB"
            status, message = 413, f"The limit is {limit}. 上限为 {limit}。"
        elif is_upload and is_spooled and (refusal := await _get_access_refusal(application, scope)):
            for event in refusal:
                await send(event)
            return
        else:
            await application(scope, receive, send)
            return
        response_headers = [(b"content-type", b"text/plain; charset=utf-8"), (b"connection", b"close")]
        await send({"type": "http.response.start", "status": status, "headers": response_headers})
        await send({"type": "http.response.body", "body": message.encode()})

    return limited_application
