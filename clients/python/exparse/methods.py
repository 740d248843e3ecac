"""The methods that both clients have."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

from exparse import operations
from exparse.batch import Batch, Options, Records, Source, resolve, seconds
from exparse.config import Config, Specs

if TYPE_CHECKING:
    from typing_extensions import Unpack

# What each method returns: the value itself, or an awaitable of it.
FeaturesT = TypeVar("FeaturesT")
PartsT = TypeVar("PartsT")
IdT = TypeVar("IdT")
ConfigT = TypeVar("ConfigT")
ListT = TypeVar("ListT")


class Methods(Generic[FeaturesT, PartsT, IdT, ConfigT, ListT]):
    """Each parse method takes `Options` as keywords. `name`, TensorFlow's op name, is unused."""

    _timeout: float

    def _run(self, operation: operations.Operation[Any]) -> Any:
        raise NotImplementedError

    def _parse(self, batch: Batch) -> Any:
        return self._run(operations.parse(batch, seconds(batch.timeout, self._timeout)))

    def parse_example(
        self,
        serialized: Records,
        features: Source,
        example_names: Any = None,
        name: str | None = None,
        **options: Unpack[Options],
    ) -> FeaturesT:
        """As ``tf.io.parse_example``. `features` may also be a Config, or a config's name or ID."""
        config = resolve("example", features)
        batch = Batch(config, serialized, options, "example", example_names)
        return cast(FeaturesT, self._parse(batch))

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
        batch = Batch(config, serialized, options, "example", example_names, single=True)
        return cast(FeaturesT, self._parse(batch))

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
        batch = Batch(config, serialized, options, "sequence_example", example_names)
        return cast(PartsT, self._parse(batch))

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
        batch = Batch(config, serialized, options, "sequence_example", example_name, single=True)
        return cast(PartsT, self._parse(batch))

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
        batch = Batch(config, records, options, "example_list", example_names)
        return cast(PartsT, self._parse(batch))

    def register_config(self, config: Config | Specs) -> IdT:
        """Has the server check and cache a config, and returns its ID."""
        return cast(IdT, self._run(operations.register_config(config, self._timeout)))

    def get_config(self, name_or_id: str) -> ConfigT:
        """A config that the server holds, in canonical form."""
        return cast(ConfigT, self._run(operations.get_config(name_or_id, self._timeout)))

    def list_configs(self) -> ListT:
        """The configs that one replica holds."""
        return cast(ListT, self._run(operations.list_configs(self._timeout)))
