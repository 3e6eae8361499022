"""Who did what. Each app lists its audited models in its own `audit.py`."""

from apps.audit.actors import Actor, act_as, acting_as
from apps.audit.trail import record, register, register_part

__all__ = ["Actor", "act_as", "acting_as", "record", "register", "register_part"]
