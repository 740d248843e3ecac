"""What a parse gives, in process or on a server: its tensors, grouped into features."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from exparse import errors, extension, naming
from exparse.messages import enum_words, message_class
from exparse.tensors import Array, Dense, RaggedTensor, SparseTensor

ParseResponse = message_class("ParseResponse")
ROLES = enum_words("Role", "ROLE_")
_SECTION_FEATURES = 1


class Statistics(NamedTuple):
    """For each record, its keys and the values read from it."""

    features: Array
    values: Array


class _BatchInfo:
    """What a result tells about its batch."""

    _message: Any
    _count: int
    #: Where each of the errors is, if the records came from files.
    _places: Sequence[tuple[bytes, int, int]] = ()

    @property
    def config_id(self) -> str:
        """The ID of the config that produced the result."""
        return str(self._message.config_id)

    @property
    def kind(self) -> str:
        """That config's kind of record."""
        return str(self._message.kind)

    @property
    def valid(self) -> Array:
        """False for each record that ``on_error="skip"`` filled as an empty one."""
        valid = self._message.valid
        return np.frombuffer(valid, bool).copy() if valid else np.ones(self._count, bool)

    @property
    def errors(self) -> list[errors.InvalidRecordError]:
        """Why the first 100 skipped records were refused."""
        found = list(map(errors.from_message, self._message.record_errors))
        for error, place in zip(found, self._places, strict=False):
            extension.locate(error, place)
        return [error for error in found if isinstance(error, errors.InvalidRecordError)]

    @property
    def statistics(self) -> Statistics | None:
        """Counts per record, if ``statistics=True`` asked for them."""
        if not self._message.HasField("statistics"):
            return None
        counts = self._message.statistics
        return Statistics(np.array(counts.features, np.int64), np.array(counts.values, np.int64))

    def __getstate__(self) -> dict[str, Any]:
        # The message's class is made at run time, and so cannot be pickled.
        return self.__dict__ | {"_message": self._message.SerializeToString()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, _message=ParseResponse.FromString(state["_message"]))


class Features(_BatchInfo, dict[str, Any]):
    """A dict from each feature's name to its array, `SparseTensor` or `RaggedTensor`."""

    _section: _Section
    _arrays: list[Dense]

    @property
    def tensors(self) -> dict[str, Dense]:
        """Every dense tensor by its own name, such as "tags/indices". See also `to_numpy`.

        Raises InvalidSpecError if two have the same name.
        """
        return naming.by_name(self.named_tensors())

    def named_tensors(self) -> Iterator[naming.Named]:
        """The tensors of the features that the dict holds now, each with its name and owner."""
        section = self._section
        for feature, value in self.items():
            yield from naming.split(feature, value, section.names)
            if (index := section.lengths.get(naming.text(feature))) is not None:
                yield naming.lengths(feature, self._arrays[index])
        if section.has_list_sizes:
            yield naming.list_sizes(self._arrays[-1])


class Parts(_BatchInfo, tuple[Any, ...]):
    """The tuple that a SequenceExample or a ranking list parses into."""


@dataclass
class _Section:
    """Where one section's features are among a response's tensors."""

    # Each feature's name, and its first tensor.
    features: list[str] = field(default_factory=list)
    firsts: list[int] = field(default_factory=list)
    # The first tensor of each sparse feature, and the first and the end of each ragged one.
    sparse: dict[str, int] = field(default_factory=dict)
    ragged: dict[str, tuple[int, int]] = field(default_factory=dict)
    # The names of the tensors of sparse features, by feature and role.
    names: dict[tuple[str, str], str] = field(default_factory=dict)
    lengths: dict[str, int] = field(default_factory=dict)
    has_list_sizes: bool = False

    def assemble(self, arrays: list[Any]) -> Features:
        features = Features(zip(self.features, map(arrays.__getitem__, self.firsts), strict=False))
        features._section, features._arrays = self, arrays
        for name, at in self.sparse.items():
            features[name] = tuple.__new__(
                SparseTensor, (arrays[at + 1], arrays[at], arrays[at + 2])
            )
        for name, (at, end) in self.ragged.items():
            features[name] = RaggedTensor(arrays[at], tuple(arrays[at + 1 : end]))
        return features


class Layout:
    """How tensors make up a result. `message` is a ParseResponse that names them."""

    def __init__(self, message: Any) -> None:
        self._kind = str(message.kind)
        #: What a result tells about a batch that has no details.
        self.message = ParseResponse(config_id=message.config_id, kind=message.kind)
        self._outer, self._inner = _Section(), _Section()
        for index, output in enumerate(message.outputs):
            section = self._outer if output.section == _SECTION_FEATURES else self._inner
            role = ROLES[output.role]
            if role == "values":
                section.features.append(
                    output.feature if output.HasField("feature") else output.name
                )
                section.firsts.append(index)
            elif role == "list_sizes":
                section.has_list_sizes = True
            elif role == "lengths":
                section.lengths[section.features[-1]] = index
            elif role == "row_splits":
                section.ragged[section.features[-1]] = section.firsts[-1], index + 1
            else:
                feature, first = section.features[-1], section.firsts[-1]
                section.sparse[feature] = first
                section.names[feature, role] = output.name
                section.names[feature, "values"] = message.outputs[first].name

    def assemble(
        self,
        arrays: list[Any],
        message: Any,
        count: int,
        with_lengths: bool,
        places: Sequence[tuple[bytes, int, int]] = (),
    ) -> Features | Parts:
        """The result for `count` records. `message` has its valid rows, errors and statistics."""
        result: Features | Parts = self._outer.assemble(arrays)
        described = [result]
        if self._kind != "example":
            described.append(self._inner.assemble(arrays))
            lengths = {name: arrays[index] for name, index in self._inner.lengths.items()}
            last = arrays[-1] if self._kind == "example_list" else lengths
            result = Parts([*described, last] if with_lengths else described)
            described.append(result)
        for info in described:
            info._message, info._count, info._places = message, count, places
        return result
