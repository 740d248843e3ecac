"""What the clients do, apart from how they wait.

An operation is a generator. It yields a `Call` and is sent the response, or is thrown the error;
or it yields seconds to sleep. `Client` and `AsyncClient` only drive these.
"""

from __future__ import annotations

import random
import time
from collections.abc import Generator
from typing import Any, NamedTuple, TypeVar

from exparse.errors import Error, UnavailableError, UnknownConfigError
from exparse.protos.messages import message_class
from exparse.remote.batch import Batch, Request
from exparse.specs.config import Config, Specs
from exparse.specs.resolve import registered

_FIRST_BACKOFF = 0.005
_MAX_BACKOFF = 0.5


class Call(NamedTuple):
    method: str
    request: Request
    timeout: float


class ConfigInfo(NamedTuple):
    """A config that a server holds.

    `name` is None unless the operator gave it one, and `id` then has only its first 12 digits.
    """

    id: str
    name: str | None
    kind: str
    feature_count: int


T = TypeVar("T")
Operation = Generator[Call | float, Any, T]


def advance(operation: Operation[Any], outcome: object) -> Call | float:
    """Gives an operation the outcome of its last step, and returns its next."""
    return operation.throw(outcome) if isinstance(outcome, Error) else operation.send(outcome)


def _call(method: str, request: Request, deadline: float) -> Operation[Any]:
    # This loop does the waiting, and not gRPC's wait-for-ready, so that the last error is the real
    # cause (no such socket, a bad certificate) rather than a timeout.
    backoff = _FIRST_BACKOFF
    while True:
        try:
            return (yield Call(method, request, deadline - time.monotonic()))
        except UnavailableError:
            # The last try needs time to fail by itself, or its cause would be lost in a timeout.
            longest_pause = (deadline - time.monotonic()) / 2
            if longest_pause <= min(backoff, _MAX_BACKOFF / 2):
                raise
        yield min(random.uniform(backoff / 2, backoff), longest_pause)
        backoff = min(2 * backoff, _MAX_BACKOFF)


def _ask(method: str, timeout: float, **fields: Any) -> Operation[Any]:
    request = message_class(f"{method}Request")(**fields).SerializeToString()
    response = yield from _call(method, Request(request, []), time.monotonic() + timeout)
    return message_class(f"{method}Response").FromString(response)


def parse(batch: Batch, timeout: float) -> Operation[Any]:
    deadline = time.monotonic() + timeout
    resends = batch.resends
    with_config = resends is not None and resends.take()
    may_resend = True
    while True:
        try:
            response = yield from _call("Parse", batch.encode(with_config), deadline)
        except UnknownConfigError:
            if resends is None or not may_resend:
                raise
            resends.note_miss()
            with_config, may_resend = True, False
        except Error as error:
            if not batch.note_refusal(error):
                raise
        else:
            return batch.decode(response)


def register_config(config: Config | Specs, timeout: float) -> Operation[str]:
    config = config if isinstance(config, Config) else Config(config)
    frozen = config.freeze()
    message = message_class("Config").FromString(frozen.serialized)
    frozen.id = str((yield from _ask("RegisterConfig", timeout, config=message)).config_id)
    registered.put(frozen.id, frozen.uncompiled())
    return frozen.id


def get_config(name_or_id: str, timeout: float) -> Operation[Config]:
    response = yield from _ask("GetConfig", timeout, config_id=name_or_id)
    config = Config()
    config.message.CopyFrom(response.config)
    config.freeze().id = response.config_id
    return config


def list_configs(timeout: float) -> Operation[list[ConfigInfo]]:
    configs, token = [], ""
    while True:
        page = yield from _ask("ListConfigs", timeout, page_token=token)
        configs += [
            ConfigInfo(c.config_id, c.name or None, c.kind, c.feature_count) for c in page.configs
        ]
        if not (token := page.next_page_token):
            return configs
