"""The methods that both clients have."""

from __future__ import annotations

from typing import Any, Generic, TypeVar, cast

from exparse.parsing.methods import FeaturesT, ParseMethods, PartsT
from exparse.parsing.records import Options, Records
from exparse.remote import operations
from exparse.remote.batch import Batch, seconds
from exparse.remote.channel import Channel
from exparse.remote.shared_memory import Transport
from exparse.specs.config import Config, FrozenConfig, Specs

# What each method returns: the value itself, or an awaitable of it.
IdT = TypeVar("IdT")
ConfigT = TypeVar("ConfigT")
ListT = TypeVar("ListT")


class Methods(ParseMethods[FeaturesT, PartsT], Generic[FeaturesT, PartsT, IdT, ConfigT, ListT]):
    _channel: Channel
    _timeout: float

    @property
    def transport(self) -> Transport | None:
        """The transport that the last answered batch took: "shared_memory" or "grpc"."""
        return self._channel.shared_memory.transport

    def _run(self, operation: operations.Operation[Any]) -> Any:
        raise NotImplementedError

    def _parse(
        self,
        config: FrozenConfig | str,
        records: Records,
        options: Options,
        kind: str,
        names: Any,
        single: bool = False,
    ) -> Any:
        batch = Batch(config, records, options, self._channel.client, kind, names, single)
        return self._run(operations.parse(batch, seconds(batch.timeout, self._timeout)))

    def register_config(self, config: Config | Specs) -> IdT:
        """Has the server check and cache a config, and returns its ID."""
        return cast(IdT, self._run(operations.register_config(config, self._timeout)))

    def get_config(self, name_or_id: str) -> ConfigT:
        """A config that the server holds, in canonical form."""
        return cast(ConfigT, self._run(operations.get_config(name_or_id, self._timeout)))

    def list_configs(self) -> ListT:
        """The configs that one replica holds."""
        return cast(ListT, self._run(operations.list_configs(self._timeout)))
