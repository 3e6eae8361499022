import pytest
from django.db.backends.sqlite3.base import DatabaseOperations

from apps.core import triggers


@pytest.fixture(autouse=True, scope="session")
def flush_past_triggers():
    """SQLite empties tables between tests by DELETE, which append-only tables refuse.

    The flush ends with post_migrate, which installs the triggers again.
    """
    sql_flush = DatabaseOperations.sql_flush

    def without_triggers(self, *args, **kwargs):
        found = self.connection.cursor().execute(
            "SELECT name FROM sqlite_master WHERE type = 'trigger' AND sql LIKE '%RAISE(%'"
        )
        drops = [f'DROP TRIGGER "{name}"' for (name,) in found.fetchall()]
        return drops + sql_flush(self, *args, **kwargs)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(DatabaseOperations, "sql_flush", without_triggers)
        yield


def drop_triggers(*models):
    """To tamper with append-only rows, inside a transaction that is rolled back."""
    for model in models:
        assert triggers.install(model, [], "default")
