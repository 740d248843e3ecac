"""What a parse gives, in process or on a server: its tensors, grouped into features."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from operator import is_
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from exparse.errors import InvalidRecordError
from exparse.protos.messages import enum_words
from exparse.results import naming
from exparse.results.tensors import Array, Dense, RaggedTensor, SparseTensor

if TYPE_CHECKING:
    from exparse._native import Details, Output

ROLES = enum_words("Role", "ROLE_")
_SECTION_FEATURES = 1


class Statistics(NamedTuple):
    """For each record, its keys and the values read from it."""

    features: Array
    values: Array


def _rows_in(tensors: Iterable[Any]) -> int:
    """A sparse tensor's comes last, since under `jax.jit` only the shapes are known."""
    for tensor in sorted(tensors, key=lambda tensor: isinstance(tensor, SparseTensor)):
        if isinstance(tensor, SparseTensor):
            return int(tensor.dense_shape[0])
        return len(tensor.row_splits) - 1 if isinstance(tensor, RaggedTensor) else len(tensor)
    raise ValueError("the result has no tensors to tell its rows")


class _BatchInfo:
    """What a result tells about its batch."""

    _layout: Layout
    _count: int | None  # None if its tensors have been replaced, as JAX does.
    _details: Details | None

    @property
    def config_id(self) -> str:
        """The ID of the config that produced the result."""
        return self._layout.config_id

    @property
    def kind(self) -> str:
        """That config's kind of record."""
        return self._layout.kind

    @property
    def is_single(self) -> bool:
        """True if it is of one record, and has no batch dimension."""
        return self._layout.single

    @property
    def num_rows(self) -> int:
        """The number of records, which `len` is not: that counts a dict's features."""
        if self._count is not None:
            return self._count
        parts: Any = self[:2] if isinstance(self, Parts) else [self]
        return 1 if self.is_single else _rows_in(t for part in parts for t in part.values())

    @property
    def _mask(self) -> Array | None:
        """`valid` under ``on_error="skip"``, and otherwise None."""
        valid = self._details and self._details[0]
        # The parser's is of bytes.
        return (
            valid.view(bool) if isinstance(valid, np.ndarray) and valid.dtype == np.uint8 else valid
        )

    @property
    def valid(self) -> Array:
        """False for each record that ``on_error="skip"`` filled as an empty one."""
        return np.ones(self.num_rows, bool) if (mask := self._mask) is None else mask.astype(bool)

    def _describe_like(self, other: _BatchInfo) -> None:
        self._layout, self._count, self._details = other._layout, other._count, other._details

    @property
    def errors(self) -> list[InvalidRecordError]:
        """Why the first 100 skipped records were refused."""
        return list(self._details[1]) if self._details else []

    @property
    def has_skipped_records(self) -> bool:
        """True if any of `valid` is false."""
        return (mask := self._mask) is not None and not mask.all()

    @property
    def statistics(self) -> Statistics | None:
        """Counts per record, if ``statistics=True`` asked for them."""
        counts = self._details and self._details[2]
        return None if counts is None else Statistics(*(c.astype(np.int64) for c in counts))


class Features(_BatchInfo, dict[str, Any]):
    """A dict from each feature's name to its array, `SparseTensor` or `RaggedTensor`."""

    _section: _Section
    _arrays: list[Dense]
    _originals: list[Any]

    @property
    def tensors(self) -> dict[str, Dense]:
        """Every dense tensor by its own name, such as "tags/indices". See also `to_numpy`.

        Raises InvalidSpecError if two have the same name.
        """
        return self.original_tensors() or naming.by_name(self.named_tensors())

    def lengths_of(self, feature: str) -> Array | None:
        """How many steps or items each record has in a padded feature, if it has any."""
        index = self._section.lengths.get(feature, self._section.list_sizes)
        return None if index is None else np.asarray(self._arrays[index])

    def is_original(self, feature: str) -> bool:
        """True if the dict still holds the tensor that the parse gave for `feature`."""
        return any(self[feature] is tensor for tensor in self._originals)

    @property
    def are_items(self) -> bool:
        """True if these are the items of ranking lists, with a row for each list."""
        return self._section.list_sizes is not None

    def original_tensors(self) -> dict[str, Dense] | None:
        """`tensors`, quickly. None if the dict has been changed, or two tensors have one name."""
        section = self._section
        if list(self) != section.features or not all(map(is_, self.values(), self._originals)):
            return None
        tensors = dict(
            zip(section.names, map(self._arrays.__getitem__, section.named), strict=False)
        )
        return tensors if len(tensors) == len(section.named) else None

    def named_tensors(self) -> Iterator[naming.Named]:
        """The tensors of the features that the dict holds now, each with its name and owner."""
        section = self._section
        for feature, value in self.items():
            yield from naming.split(feature, value, section.sparse_names)
            if (index := section.lengths.get(naming.text(feature))) is not None:
                yield naming.lengths(feature, self._arrays[index])
        if section.list_sizes is not None:
            yield naming.list_sizes(self._arrays[section.list_sizes])


class Parts(_BatchInfo, tuple[Any, ...]):
    """The tuple that a SequenceExample or a ranking list parses into."""


@dataclass
class _Section:
    """Where one section's features are among a result's tensors. The numbers index those."""

    # Each feature's name and first tensor.
    features: list[str] = field(default_factory=list)
    firsts: list[int] = field(default_factory=list)
    # For each sparse feature its place in `features` and its first tensor. A ragged one has the end
    # of its tensors too.
    sparse: list[tuple[int, int]] = field(default_factory=list)
    ragged: dict[int, tuple[int, int]] = field(default_factory=dict)
    # The tensors that users see, and their names.
    named: list[int] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    sparse_names: dict[tuple[str, str], str] = field(default_factory=dict)  # By feature and role.
    lengths: dict[str, int] = field(default_factory=dict)
    step_counts: dict[str, int] = field(default_factory=dict)
    list_sizes: int | None = None

    def add(self, index: int, name: str, feature: str, role: str) -> None:
        if role == "step_counts":
            self.step_counts[feature] = index
            return
        last = len(self.features) - 1
        if role == "values":
            self.features.append(feature)
            self.firsts.append(index)
        elif role == "list_sizes":
            self.list_sizes = index
        elif role == "lengths":
            self.lengths[feature] = index
        elif role == "row_splits":
            self.ragged[last] = self.firsts[last], index + 1
        else:
            self.sparse_names[feature, role] = name
            if role == "indices":
                self.sparse.append((last, self.firsts[last]))
                self.sparse_names[feature, "values"] = self.names[-1]
        self.named.append(index)
        self.names.append(name)

    def assemble(self, arrays: list[Any]) -> Features:
        values = list(map(arrays.__getitem__, self.firsts))
        new = tuple.__new__
        for place, at in self.sparse:
            values[place] = new(SparseTensor, (arrays[at + 1], arrays[at], arrays[at + 2]))
        for place, (at, end) in self.ragged.items():
            values[place] = RaggedTensor(arrays[at], tuple(arrays[at + 1 : end]))
        features = Features(zip(self.features, values, strict=False))
        features._section, features._arrays, features._originals = self, arrays, values
        return features

    def note_steps(self, features: Features, arrays: list[Any]) -> None:
        """Tells the sparse features of a batch how many steps or items each record has."""
        for place, _ in self.sparse:
            name = self.features[place]
            index = self.step_counts.get(name, self.list_sizes)
            features[name]._steps = SparseTensor.UNKNOWN if index is None else arrays[index]


class Layout:
    """How the tensors of one config make up a result. `single` drops the batch dimension."""

    def __init__(self, config_id: str, kind: str, outputs: Sequence[Output], single: bool) -> None:
        self.config_id, self.kind, self.single = config_id, kind, single
        self._outer, self._inner = _Section(), _Section()
        for index, (name, feature, section, role) in enumerate(outputs):
            owner = self._outer if section == _SECTION_FEATURES else self._inner
            owner.add(index, name, feature, ROLES[role])
        self.memory_bytes = 512 * len(outputs)

    def assemble(
        self, arrays: list[Any], details: Details | None, count: int, with_lengths: bool = True
    ) -> Features | Parts:
        """The result for `count` records."""
        result: Features | Parts = self._outer.assemble(arrays)
        described = [result]
        if self.kind != "example":
            inner = self._inner
            described.append(features := inner.assemble(arrays))
            if not self.single:
                inner.note_steps(features, arrays)
            lengths = {name: arrays[index] for name, index in inner.lengths.items()}
            last = lengths if inner.list_sizes is None else arrays[inner.list_sizes]
            result = Parts([*described, last] if with_lengths else described)
            described.append(result)
        for info in described:
            info._layout, info._count, info._details = self, count, details
        return result

    def adopt(self, tensors: dict[str, Any], mask: Any) -> Features:
        """Features that hold other tensors than a parse gave, and know only their mask."""
        features = Features(tensors)
        features._section, features._arrays, features._originals = _Section(), [], []
        features._layout, features._count, features._details = self, None, (mask, [], None)
        return features
