"""What an error says once all that varies between its occurrences is taken out."""

from apps.failures.patterns.stacks import without_stack
from apps.failures.patterns.values import key_of, pattern_of

__all__ = ["key_of", "pattern_of", "without_stack"]
