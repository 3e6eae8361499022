"""Counts and sums of a large table, which triggers keep in step with it.

They change in the statement that changes the rows, so they are exact at every moment, and no way
of writing a row can forget them. Writers of one rollup row must hold a common lock, or they may
deadlock: give a rollup a key, such as the eval, whose lock they already take.
"""

from typing import Any, ClassVar

from django.apps import AppConfig
from django.db import DEFAULT_DB_ALIAS, connections, models, transaction
from django.db.models.signals import post_migrate, pre_migrate

from apps.core.rollups import postgresql, sqlite
from apps.core.rollups.recipe import Recipe

DIALECTS: dict[str, Any] = {"postgresql": postgresql, "sqlite": sqlite}


class Rollup(models.Model):
    """It needs a unique constraint on its recipe's keys."""

    recipe: ClassVar[Recipe]
    count = models.BigIntegerField()  # a row goes when this falls to 0

    class Meta:
        abstract = True

    @classmethod
    def refill(cls, using: str = DEFAULT_DB_ALIAS) -> None:
        """After rows were loaded with the triggers off."""
        table, connection = cls._meta.db_table, connections[using]
        with transaction.atomic(using), connection.cursor() as cursor:
            cursor.execute(f"DELETE FROM {table}")
            cursor.execute(cls.recipe.spelt(DIALECTS[connection.vendor].HOUR).fill(table))


def keep(app: AppConfig) -> None:
    """Call it from `ready()`."""
    pre_migrate.connect(_remove, sender=app)
    post_migrate.connect(_install, sender=app)


def _rollups(app: AppConfig, using: str) -> list[type[Rollup]]:
    tables = connections[using].introspection.table_names()  # it may be migrated only in part
    return [m for m in app.get_models() if issubclass(m, Rollup) and m._meta.db_table in tables]


def _remove(sender: AppConfig, using: str, plan: list[Any], **kwargs: Any) -> None:
    """SQLite cannot alter a table that another table's trigger names."""
    if plan and connections[using].vendor == "sqlite":
        for model in _rollups(sender, using):
            with transaction.atomic(using), connections[using].cursor() as cursor:
                for sql in sqlite.drops(model._meta.db_table, model.recipe):
                    cursor.execute(sql)
                cursor.execute(f"DELETE FROM {model._meta.db_table}")


def _install(sender: AppConfig, using: str, **kwargs: Any) -> None:
    dialect = DIALECTS[connections[using].vendor]
    for model in _rollups(sender, using):
        table, recipe = model._meta.db_table, model.recipe.spelt(dialect.HOUR)
        with transaction.atomic(using), connections[using].cursor() as cursor:
            for sql in dialect.triggers(table, recipe):
                cursor.execute(sql)
            if not model._default_manager.using(using).exists():
                model.refill(using)
