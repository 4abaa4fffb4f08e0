from typing import Any

from django.core.paginator import Page, Paginator
from django.db.models import QuerySet
from django.http import HttpRequest


def paginate_items(
    request: HttpRequest, items: QuerySet[Any], *, size: int = 50, count: int | None = None, ids: Any = None
) -> Page[Any]:
    """Return the requested page. Its ids are selected first, so that the preceding rows are not loaded and joined.

    `ids`, a list or an array, restricts the result to those ids and gives its order.
    """
    paginator = Paginator(items.values_list("pk", flat=True) if ids is None else ids, size)
    if count is not None:
        paginator.__dict__["count"] = count  # skips the COUNT query
    page = paginator.get_page(request.GET.get("page"))
    position_by_id = {int(item_id): position for position, item_id in enumerate(page.object_list)}
    page.object_list = sorted(items.filter(pk__in=position_by_id), key=lambda item: position_by_id[item.pk])
    return page
