"""A project for `benchmarks.pages`, in an organization of its own, with its signed-in owner."""

from contextlib import contextmanager

from django.db import connection
from django.test import Client

from apps.organizations.keys import key_create
from apps.organizations.models import Project, User
from apps.organizations.services import organization_create, project_create


class Site:
    def __init__(self, size):
        self.size = size  # the number of traces, by which every area scales its data
        self.routes = set()  # those that have been timed
        name, email = f"Size {size}", f"owner-{size}@example.com"
        if not User.objects.filter(email=email).exists():
            project_create(organization_create(name, owner=User.objects.create_user(email)), name)
        self.owner, self.project = User.objects.get(email=email), Project.objects.get(name=name)
        self.web = Client(headers={"host": "localhost"})
        self.web.force_login(self.owner)
        key = key_create(self.project, name="Benchmark", scope="full")
        self.api = Client(headers={"host": "localhost", "Authorization": f"Bearer {key}"})

    def url(self, path):
        return f"/p/{self.project.slug}/{path}"

    def get(self, path, **query):
        return self.web.get(self.url(path), query)

    def sql(self, query, parameters=None):
        with connection.cursor() as cursor:
            cursor.execute(query, parameters)
            return cursor.fetchall() if cursor.rownumber is not None else None

    def insert(self, model, source, /, **columns):
        """Insert a row for each of `source`, an SQL FROM clause. Columns are SQL expressions.

        The fields that are left out take their defaults. No trigger runs. Returns how many.
        """
        fields = [field for field in model._meta.concrete_fields if not field.primary_key]
        values = [columns.pop(field.attname, None) for field in fields]
        assert not columns, f"{model.__name__} has no {list(columns)}"
        defaults = [
            field.get_db_prep_save(field.get_default(), connection)
            for field, value in zip(fields, values, strict=True)
            if value is None
        ]
        names = ", ".join(f'"{field.column}"' for field in fields)
        chosen = ", ".join("%s" if v is None else str(v).replace("%", "%%") for v in values)
        rest = source.replace("%", "%%")
        table = model._meta.db_table
        with self._loading(table), connection.cursor() as cursor:
            cursor.execute(f"INSERT INTO {table} ({names}) SELECT {chosen} FROM {rest}", defaults)
            return cursor.rowcount

    @contextmanager
    def _loading(self, table):
        """Building an index at once is several times as quick as adding to it row by row."""
        indexes = self.sql(
            """SELECT indexrelid::regclass::text, pg_get_indexdef(indexrelid) FROM pg_index
            WHERE indrelid = %s::regclass AND NOT indisunique""",
            [table],
        )
        connection.check_constraints()  # an index cannot be built while a check is pending
        self.sql("SET LOCAL session_replication_role = replica")  # no foreign keys, no triggers
        for name, _ in indexes:
            self.sql(f"DROP INDEX {name}")
        yield
        for _, definition in indexes:
            self.sql(definition)
        self.sql("SET LOCAL session_replication_role = DEFAULT")
        self.sql(f"ANALYZE {table}")
