from itertools import batched
from typing import Any

import numpy as np
from django.db import migrations

from corpus.digests import compute_text_digest


def fill_text_digests(apps: Any, schema_editor: Any) -> None:
    articles = apps.get_model("corpus", "Article").objects
    for ids in batched(list(articles.exclude(status="imported").values_list("id", flat=True)), 500):
        texts = articles.filter(id__in=ids).values_list("id", "title", "text")
        rows = [(compute_text_digest(title, text), article_id) for article_id, title, text in texts]
        with schema_editor.connection.cursor() as cursor:
            cursor.executemany("UPDATE corpus_article SET text_digest = %s WHERE id = %s", rows)


def fill_seeds(apps: Any, schema_editor: Any) -> None:
    """An article was placed by the first release that contains it."""
    assignments = apps.get_model("corpus", "SplitAssignment").objects.filter(official=False, seed=None)
    for release in apps.get_model("corpus", "Release").objects.order_by("number").iterator(1):
        for ids in batched(np.frombuffer(release.revision_ids, "<i8").tolist(), 5000):
            article_ids = apps.get_model("corpus", "Revision").objects.filter(id__in=ids).values("dialogue__article")
            assignments.filter(article__in=article_ids).update(seed=release.manifest["seed"])


class Migration(migrations.Migration):
    dependencies = [("corpus", "0012_import_undo_and_lineages")]

    operations = [
        migrations.RunPython(function, migrations.RunPython.noop) for function in (fill_text_digests, fill_seeds)
    ]
