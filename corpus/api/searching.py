from typing import Any, cast

from corpus.filters import SearchFilterSet
from duologue.accounts.api import ReadableViewSet
from duologue.accounts.rest import IdCursorPagination


class SearchableViewSet(ReadableViewSet):
    filterset_class: type[SearchFilterSet]

    def paginate_queryset(self, queryset: Any) -> Any:
        filterset = self.filterset_class(self.request.query_params, queryset, request=self.request)
        if search := filterset.build_search():
            ids = cast(IdCursorPagination, self.paginator).slice_ids_for_page(
                search.find_ids(queryset).tolist(), self.request
            )
            # Not filtered again: a row whose state has just changed would shorten the page, which ends the list.
            queryset = self.get_queryset().filter(id__in=ids)
        return super().paginate_queryset(queryset)
