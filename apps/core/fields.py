from decimal import Decimal
from typing import TYPE_CHECKING, Any

import orjson
from cryptography.fernet import Fernet, MultiFernet
from django.conf import settings
from django.db import models

from apps.core.text import to_json

if TYPE_CHECKING:
    Field = models.Field[Any, Any]
else:
    Field = models.Field


class JSONTextField(Field):
    """JSON in a text column. Unlike jsonb, it keeps the order of keys and takes \\u0000."""

    def get_internal_type(self) -> str:
        return "TextField"

    def get_prep_value(self, value: Any) -> str | None:
        return None if value is None else to_json(value)

    def from_db_value(self, value: str | None, *args: Any) -> Any:
        return None if value is None else orjson.loads(value)


class MoneyField(Field):
    """US dollars as a Decimal, stored as whole units because SQLite sums decimals as floats."""

    PLACES = 10

    def get_internal_type(self) -> str:
        return "BigIntegerField"

    def get_prep_value(self, value: Any) -> int | None:
        return None if value is None else round(Decimal(value).scaleb(self.PLACES))

    def from_db_value(self, value: int | None, *args: Any) -> Decimal | None:
        return None if value is None else Decimal(value).scaleb(-self.PLACES)


def filled(column: str) -> models.Q:
    """The condition of an index without empty texts, which a query must repeat to use it.

    Not `> ''`: SQLite would scan that range, even beside an equality that it could seek.
    """
    return ~models.Q(**{column: ""})


def _cipher() -> MultiFernet:
    return MultiFernet([Fernet(key) for key in settings.ENCRYPTION_KEYS])


def encrypt(secret: str) -> str:
    return _cipher().encrypt(secret.encode()).decode()


def decrypt(token: str) -> str:
    return _cipher().decrypt(token).decode()
