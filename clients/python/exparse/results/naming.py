"""The names of a result's tensors."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from exparse.errors import InvalidSpecError
from exparse.results.tensors import RaggedTensor, SparseTensor


class Named(NamedTuple):
    name: str
    tensor: Any
    #: None for the sizes of ranking lists, which belong to no feature.
    feature: str | None
    #: What the tensor is to a feature that has several, such as "indices".
    part: str | None = None

    def describe(self) -> str:
        if self.feature is None:
            return "the sizes of the lists"
        owner = f"the feature {self.feature!r}"
        return f"the {self.part} of {owner}" if self.part else owner


def text(feature: str | bytes) -> str:
    """A feature's name, which a result has as `bytes` if the dict of specs did."""
    return feature.decode() if isinstance(feature, bytes) else feature


def lengths(feature: str | bytes, tensor: Any) -> Named:
    return Named(f"{text(feature)}/lengths", tensor, text(feature), "lengths")


def list_sizes(tensor: Any) -> Named:
    return Named("list_sizes", tensor, None)


def split(
    feature: str | bytes, value: Any, names: Mapping[tuple[str, str], str]
) -> Iterator[Named]:
    """The tensors of one feature. `names` has those that the config chose, by feature and part."""
    feature = text(feature)
    if isinstance(value, SparseTensor):
        parts = {"values": value.values, "indices": value.indices, "dense_shape": value.dense_shape}
    elif isinstance(value, RaggedTensor):
        parts = {"values": value.flat_values}
        parts |= {f"row_splits_{i}": splits for i, splits in enumerate(value.nested_row_splits)}
    else:
        yield Named(feature, value, feature)
        return
    for part, tensor in parts.items():
        yield Named(names.get((feature, part), f"{feature}/{part}"), tensor, feature, part)


def unchanged_tensors(parts: Iterable[Any]) -> dict[str, Any] | None:
    """The tensors by name, if these are parts of an unchanged result and no two share a name."""
    tensors: dict[str, Any] = {}
    count = 0
    for part in parts:
        if (own := getattr(part, "original_tensors", lambda: None)()) is None:
            return None
        tensors |= own
        count += len(own)
    return tensors if len(tensors) == count else None


def by_name(tensors: Iterable[Named], advice: str = "") -> dict[str, Any]:
    """Raises InvalidSpecError if two tensors have one name. `advice` ends its message."""
    found: dict[str, Named] = {}
    for named in tensors:
        if (first := found.setdefault(named.name, named)) is not named:
            error = InvalidSpecError(
                f"two tensors are named {named.name!r}: {first.describe()} and {named.describe()}; "
                "rename a feature and give it key=... to read the same values, give a sparse one "
                f"names=..., or index the result by feature{advice}"
            )
            error.feature = first.feature if named.feature is None else named.feature
            raise error
    return {name: named.tensor for name, named in found.items()}
