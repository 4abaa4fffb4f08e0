from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("corpus", "0003_find_changed_texts")]

    # The next report counts anew.
    operations = [migrations.RunSQL("DELETE FROM corpus_articlecounts", migrations.RunSQL.noop)]
