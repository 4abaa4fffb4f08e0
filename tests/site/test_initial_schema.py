"""A new database, whose tables are created directly, equals one that replayed every migration."""

import json

# Omits the order of columns and the names that Django generates, which depend on the history of a table.
DESCRIBE_SCHEMA = """
import json
from django.db import connection

schema = {}
with connection.cursor() as cursor:
    introspection = connection.introspection
    for table in introspection.table_names(cursor):
        columns = [
            repr((column.name, column.type_code, column.display_size, column.null_ok, column.default))
            for column in introspection.get_table_description(cursor, table)
        ]
        constraints = [
            repr(sorted(constraint.items())) for constraint in introspection.get_constraints(cursor, table).values()
        ]
        schema[table] = sorted(columns + constraints)
    cursor.execute("SELECT app, name FROM django_migrations ORDER BY app, name")
    schema["applied migrations"] = cursor.fetchall()
print(json.dumps(schema))
"""


def describe_schema(installation):
    result = installation.run("shell", "--no-imports", "-c", DESCRIBE_SCHEMA)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_a_new_database_has_the_schema_that_the_migrations_produce(live, fresh):
    migrated_schema = describe_schema(live)
    assert "corpus_dialogue" in migrated_schema
    assert describe_schema(fresh) == migrated_schema
