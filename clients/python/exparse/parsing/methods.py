"""The five ways to parse. They are the clients' methods, and the package's functions."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Generic, TypeVar

from exparse.parsing.records import Options, Records
from exparse.specs.config import FrozenConfig, Specs
from exparse.specs.resolve import Source, resolve

if TYPE_CHECKING:
    from typing_extensions import Unpack

# What each method returns: the value itself, or an awaitable of it.
FeaturesT = TypeVar("FeaturesT")
PartsT = TypeVar("PartsT")


class ParseMethods(Generic[FeaturesT, PartsT]):
    """Each takes `Options` as keywords. `name`, TensorFlow's op name, is unused."""

    def _parse(
        self,
        config: FrozenConfig | str,
        records: Records,
        options: Options,
        kind: str,
        names: Any,
        single: bool = False,
    ) -> Any:
        raise NotImplementedError

    def parse_example(
        self,
        serialized: Records,
        features: Source,
        example_names: Any = None,
        name: str | None = None,
        **options: Unpack[Options],
    ) -> FeaturesT:
        """As ``tf.io.parse_example``. `features` may be a Config, or on a server a name or ID."""
        config = resolve("example", features)
        result: FeaturesT = self._parse(config, serialized, options, "example", example_names)
        return result

    def parse_single_example(
        self,
        serialized: bytes,
        features: Source,
        example_names: Any = None,
        name: str | None = None,
        **options: Unpack[Options],
    ) -> FeaturesT:
        """As ``tf.io.parse_single_example``."""
        config = resolve("example", features)
        result: FeaturesT = self._parse(
            config, serialized, options, "example", example_names, single=True
        )
        return result

    def parse_sequence_example(
        self,
        serialized: Records,
        context_features: Source | None = None,
        sequence_features: Specs | None = None,
        example_names: Any = None,
        name: str | None = None,
        **options: Unpack[Options],
    ) -> PartsT:
        """As ``tf.io.parse_sequence_example``: ``(context, feature_lists, lengths)``."""
        config = resolve("sequence_example", context_features, sequence_features)
        result: PartsT = self._parse(config, serialized, options, "sequence_example", example_names)
        return result

    def parse_single_sequence_example(
        self,
        serialized: bytes,
        context_features: Source | None = None,
        sequence_features: Specs | None = None,
        example_name: Any = None,
        name: str | None = None,
        **options: Unpack[Options],
    ) -> PartsT:
        """As ``tf.io.parse_single_sequence_example``: ``(context, feature_lists)``."""
        config = resolve("sequence_example", context_features, sequence_features)
        result: PartsT = self._parse(
            config, serialized, options, "sequence_example", example_name, single=True
        )
        return result

    def parse_example_list(
        self,
        records: Records,
        context_features: Source | None = None,
        example_features: Specs | None = None,
        example_names: Any = None,
        **options: Unpack[Options],
    ) -> PartsT:
        """Parses ranking lists into ``(context, examples, sizes)``."""
        config = resolve("example_list", context_features, example_features)
        result: PartsT = self._parse(config, records, options, "example_list", example_names)
        return result
