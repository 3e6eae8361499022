import sqlite3
from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser
from django.db import DatabaseError

from apps.ops.moving import CannotMove, move_from_sqlite


class Command(BaseCommand):
    help = "Copy a SQLite database into the empty PostgreSQL database that DATABASE_URL names."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path, help="optimizer.sqlite3 in the data folder")

    def handle(self, *, file: Path, **options: Any) -> None:
        try:
            move_from_sqlite(file, self._report)
        except sqlite3.Error as error:
            raise CommandError(f"Nothing was moved. {file} cannot be read: {error}.") from error
        except (CannotMove, DatabaseError) as error:
            raise CommandError(f"Nothing was moved. {error}") from error
        self.stdout.write("Moved. The SQLite file is unchanged.")

    def _report(self, table: str, rows: int) -> None:
        if rows:
            self.stdout.write(f"{rows:>12,}  {table}")
