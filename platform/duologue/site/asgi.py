"""The ASGI application: HTTP, WebSockets and the background tasks of a web process."""

import asyncio
from typing import Any

from channels.auth import AuthMiddlewareStack
from channels.routing import ProtocolTypeRouter, URLRouter
from django.conf import settings
from django.core.asgi import get_asgi_application
from django.urls import path, re_path

from annotation.live.lobby_socket import LobbySocket, watch_lobbies
from annotation.live.room import watch_rooms
from annotation.live.room_socket import RoomSocket
from annotation.live.sockets import database_reader, watch_access
from annotation.review.scanning import flag_recent_templates
from annotation.rooms.deadlines import sweep_rooms
from corpus.dialogues.grounding import queue_grounding
from corpus.search.indexing import queue_indexing
from corpus.uploads import delete_old_uploads
from duologue.bus import bus
from duologue.database import checkpoint_wal, get_installation_id
from duologue.files.storage import check_storage_writable, delete_partial_files
from duologue.jobs.periodic import run_periodically
from duologue.jobs.services import prune_workers_and_messages, requeue_stale_jobs
from duologue.jobs.webhooks import send_due_webhooks
from duologue.site import urls  # noqa: F401  (registers the `id` converter, and loads the views now)
from duologue.site.body_limit import limit_body_size
from duologue.site.garbage_collection import collect_garbage_periodically
from duologue.site.startup import delete_upgrade_copies
from modeling.runs.rescoring import queue_rescoring

_HOURLY_TASKS = (
    delete_upgrade_copies,
    delete_partial_files,
    prune_workers_and_messages,
    delete_old_uploads,
    queue_rescoring,
)


async def handle_lifespan(scope: Any, receive: Any, send: Any) -> None:
    await receive()
    background_tasks = asyncio.gather(
        bus.run(f"duologue-{await database_reader.run(get_installation_id)}"),
        collect_garbage_periodically(),
        watch_rooms(),
        watch_lobbies(),
        watch_access(),
        run_periodically((sweep_rooms, 2), (checkpoint_wal, 2)),
        # These wait for the broker.
        run_periodically((requeue_stale_jobs, 2), (queue_indexing, 15), (queue_grounding, 3600)),
        run_periodically((send_due_webhooks, 1)),
        run_periodically((flag_recent_templates, 300)),
        run_periodically(*((function, 3600) for function in _HOURLY_TASKS)),
        asyncio.to_thread(check_storage_writable),
    )
    await send({"type": "lifespan.startup.complete"})
    await receive()
    background_tasks.cancel()
    await asyncio.gather(background_tasks, return_exceptions=True)
    await send({"type": "lifespan.shutdown.complete"})


async def reject_unknown_socket(scope: Any, receive: Any, send: Any) -> None:
    await receive()
    await send({"type": "websocket.close"})


def apply_proxy_scheme(inner_application: Any) -> Any:
    """If PUBLIC_URL is https, assume that a proxy terminated TLS, unless it sends `X-Forwarded-Proto: http`."""

    async def application(scope: Any, receive: Any, send: Any) -> None:
        is_plain_http = (b"x-forwarded-proto", b"http") in scope["headers"]
        await inner_application(scope | {"scheme": "http" if is_plain_http else "https"}, receive, send)

    return application if settings.SECURE_SSL_REDIRECT else inner_application


socket_routes: list[Any] = [
    path("ws/p/<id:project_id>/lobby/", LobbySocket.as_asgi()),
    path("ws/p/<id:project_id>/rooms/<id:room_id>/", RoomSocket.as_asgi()),
    re_path("", reject_unknown_socket),  # type: ignore[arg-type]
]
application = ProtocolTypeRouter(
    {
        "http": limit_body_size(apply_proxy_scheme(get_asgi_application())),
        "websocket": AuthMiddlewareStack(URLRouter(socket_routes)),
        "lifespan": handle_lifespan,
    }
)
