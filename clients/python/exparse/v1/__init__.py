"""Where the modules that protoc generates from exparse's protos are found.

They are the user's own, in a folder ``exparse/v1`` on ``sys.path``. Python would look for them only
inside this package, so this one has it look in every such folder.
"""

import os
import sys
from collections.abc import Iterator

_OWN = os.path.dirname(__file__)


class _Folders:
    """Follows ``sys.path`` as it changes."""

    def __iter__(self) -> Iterator[str]:
        folders = (os.path.join(os.path.abspath(entry), "exparse", "v1") for entry in sys.path)
        return iter([*filter(os.path.isdir, folders), _OWN])


__path__ = _Folders()  # type: ignore[assignment]
