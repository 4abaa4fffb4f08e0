import random

from corpus.models import Segment
from duologue.arrays import fetch_blobs, fetch_grouped_int_columns, fetch_int_column
from duologue.database import InArray


def test_blob_and_integer_column_fetches_return_the_stored_values(project):
    rng = random.Random(0)
    segments = {
        segment_id: (rng.choice(["", "%s", "a'b", "文"]), rng.randbytes(rng.choice([0, 1, 70_000])))
        for segment_id in [-(2**63), 2**63 - 1, *(rng.getrandbits(62) for _ in range(20))]
    }
    for segment_id, (collection, keys) in segments.items():
        Segment.objects.create(
            id=segment_id, project=project, collection=collection, is_full=True, keys=keys, starts=b""
        )
    arrays_by_collection = fetch_grouped_int_columns(Segment.objects.all(), "collection", "id", "project")
    for collection in ("", "%s", "a'b", "文"):
        rows = Segment.objects.filter(collection=collection)
        ids = sorted(segment_id for segment_id in segments if segments[segment_id][0] == collection)
        assert sorted(fetch_blobs(rows, "id", "keys")) == [(segment_id, segments[segment_id][1]) for segment_id in ids]
        assert sorted(fetch_int_column(rows, "id")) == ids
        assert sorted(arrays_by_collection[collection].reshape(-1, 2).tolist()) == [
            [segment_id, project.pk] for segment_id in ids
        ]
        assert sorted(fetch_int_column(Segment.objects.filter(InArray("id", [*ids, *range(40_000)])), "id")) == ids
    for empty_queryset in (Segment.objects.none(), Segment.objects.filter(InArray("id", []))):
        assert (list(fetch_blobs(empty_queryset, "id", "keys")), len(fetch_int_column(empty_queryset, "id"))) == ([], 0)
        assert fetch_grouped_int_columns(empty_queryset, "collection", "id") == {}
