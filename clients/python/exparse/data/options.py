"""Checks the options that the readers of files share."""

from __future__ import annotations

import operator
import os
from collections.abc import Iterable
from typing import Any

#: The default limit on a record, and the highest, which is protobuf's own.
MAX_RECORD_BYTES = 2**30
LARGEST_RECORD = 2**31 - 1
MOST_THREADS = 1024
_MOST_DEFAULT_THREADS = 8


def whole_number(name: str, value: Any, least: int, most: int = 2**63 - 1) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be a whole number, not {value!r}") from None
    if not least <= number <= most:
        bounds = f"at least {least}" if number < least else f"at most {most}"
        raise ValueError(f"{name} must be {bounds}, not {number}")
    return number


def list_of_names(names: Iterable[str]) -> list[str]:
    """One name by itself is a list of one."""
    listed = [names] if isinstance(names, str) else list(names)
    for name in listed:
        if not isinstance(name, str):
            raise TypeError(f"a name is a str, and not {name!r}")
    return listed


def thread_count(threads: int | None = None) -> int:
    """By default there is one for each CPU, up to 8."""
    if threads is None:
        return min(len(os.sched_getaffinity(0)), _MOST_DEFAULT_THREADS)
    return whole_number("threads", threads, 1, MOST_THREADS)


def record_limit(max_record_bytes: int) -> int:
    return whole_number("max_record_bytes", max_record_bytes, 0, LARGEST_RECORD)
