import re
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Recipe:
    """A GROUP BY over one table, or over a join of two, as SQL in which each has an alias.

    `keys` and `sums` are by the rollup's column, and are never null. `HOUR(alias.column)` is the
    start of a moment's hour.
    """

    tables: dict[str, str]  # by alias
    keys: dict[str, str]
    sums: dict[str, str]
    join: str = "TRUE"

    @property
    def amounts(self) -> dict[str, str]:
        return {"count": "1", **self.sums}

    def spelt(self, hour: str) -> "Recipe":
        keys = {name: re.sub(r"HOUR\((.+?)\)", hour, sql) for name, sql in self.keys.items()}
        return replace(self, keys=keys)

    def read_from(self, alias: str) -> list[str]:
        """The columns of a source on which the rollup depends."""
        sql = " ".join([*self.keys.values(), *self.sums.values(), self.join])
        return sorted(set(re.findall(rf"\b{alias}\.(\w+)", sql)))

    def terms(self, sign: str) -> str:
        """What one joined row adds to the rollup, or takes from it."""
        signed = {name: f"{sign} * ({sql})" for name, sql in self.amounts.items()}
        return ", ".join(f'{sql} AS "{name}"' for name, sql in (self.keys | signed).items())

    def grouped(self, terms: str) -> str:
        keys, sums = _quoted(self.keys), ", ".join(f'SUM("{name}")' for name in self.amounts)
        return f"SELECT {keys}, {sums} FROM ({terms}) AS terms GROUP BY {keys} ORDER BY {keys}"

    def add(self, table: str, select: str) -> str:
        added = ", ".join(f'"{n}" = {table}."{n}" + excluded."{n}"' for n in self.amounts)
        return (
            f"INSERT INTO {table} ({_quoted(self.keys | self.amounts)}) {select} "
            f"ON CONFLICT ({_quoted(self.keys)}) DO UPDATE SET {added}"
        )

    def fill(self, table: str) -> str:
        sources = ", ".join(f"{source} AS {alias}" for alias, source in self.tables.items())
        terms = f"SELECT {self.terms('1')} FROM {sources} WHERE {self.join}"
        return self.add(table, self.grouped(terms))


def _quoted(columns: dict[str, str]) -> str:
    return ", ".join(f'"{name}"' for name in columns)
