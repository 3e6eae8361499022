"""Stack traces change with every release and call site, so only their exception is kept."""

import re

PYTHON_FRAME = re.compile(r'^[ |]*+File "[^\n]*+\n(?:(?: ++\|)?+ {2}[^\n]*+\n)*+', re.M)
FRAME = re.compile(
    r"""^(?:
        [ \t]++(?:at[ ](?!least|most)|from[ ][^\s:]++:(?:\d|in[ ])|\.\.\.[ ]\d|---[ ]End[ ])[^\n]*+
        | [ ]++(?:\+-[^\n]*+|\|)  # the rules around Python's exception groups
        | \#\d++[ ](?=\{main\}|\[internal|[^\n]*?\(\d++\):)[^\n]*+  # PHP
        | (?:goroutine[ ]\d++[ ]\[|stack[ ]backtrace:)[\s\S]*+  # Go and Rust, to the end
    )""",
    re.M | re.X,
)


def without_stack(error: str) -> str:
    if "\n" not in error:
        return error.strip()
    # Python names the exception below its frames, and the one that got out comes last.
    *before, last = PYTHON_FRAME.split(error + "\n")
    text = last if last.strip() else before[0] if before else ""
    return FRAME.sub("", text).strip() or error.strip()
