"""What one pass over files reads, and how."""

from __future__ import annotations

import sys
from typing import NamedTuple

from exparse.data.files import File
from exparse.data.options import record_limit, thread_count, whole_number

_NO_LIMIT = 2**63 - 1


class Pass(NamedTuple):
    sources: list[File]
    #: About how many records to read from across the files, and at most about how many bytes.
    sample: tuple[int, int] | None
    max_record_bytes: int
    threads: int
    shows_progress: bool
    may_be_empty: bool = False

    @staticmethod
    def over(
        sources: list[File],
        sample: int | None,
        threads: int | None,
        max_record_bytes: int,
    ) -> Pass:
        return Pass(
            sources,
            None if sample is None else (whole_number("sample", sample, 1), _NO_LIMIT),
            record_limit(max_record_bytes),
            thread_count(threads),
            # A notebook replaces the stream, and its server's terminal is not the user's.
            shows_progress=sys.stderr is sys.__stderr__,
        )
