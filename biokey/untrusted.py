"""JSON from a stranger, which must not be able to crash the interpreter."""

import json
import re
from itertools import accumulate
from typing import Any

_MAX_DEPTH = 500  # Far past any real document, and well within the smallest C stack.
_ALL_BUT_BRACKETS = re.compile(r'(?:[^\[\]{}"]++|"(?:[^"\\]++|\\.)*+"?)++', re.S)


def load_json(text: str, **hooks: Any) -> Any:
    """As `json.loads`, but deep nesting raises RecursionError whatever the recursion limit is.

    Importing eth-account raises that limit so far that Python 3.11 overflows its stack first.
    """
    steps = (1 if bracket in "[{" else -1 for bracket in _ALL_BUT_BRACKETS.sub("", text))
    if max(accumulate(steps), default=0) > _MAX_DEPTH:
        raise RecursionError("the JSON is nested too deeply")
    return json.loads(text, **hooks)
