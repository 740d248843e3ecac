"""Parses in this process."""

from __future__ import annotations

from typing import Any

from exparse.errors import UnknownConfigError
from exparse.extension import native
from exparse.parsing.methods import ParseMethods
from exparse.parsing.records import Options, Records, context_of, list_names, list_runs, skips
from exparse.results.features import Features, Layout, Parts
from exparse.specs.config import Config, FrozenConfig, Specs
from exparse.specs.resolve import check_kind


class Compiled:
    """A config's plan, and the layouts of its results."""

    def __init__(self, config: FrozenConfig) -> None:
        self.plan = native.Plan(config.serialized)
        self.kind = self.plan.kind
        self._layouts: dict[bool, Layout] = {}

    @staticmethod
    def of(config: FrozenConfig | str) -> Compiled:
        if isinstance(config, str):
            error = UnknownConfigError(
                f"only a server knows a config by its name or ID, such as {config!r}; "
                "pass a dict of features, or exparse.Config.load(path)"
            )
            error.code, error.reason = "NOT_FOUND", "unknown_config"
            raise error
        if config.compiled is None:
            config.compiled = Compiled(config)
        compiled: Compiled = config.compiled
        return compiled

    def layout(self, single: bool) -> Layout:
        if (layout := self._layouts.get(single)) is None:
            outputs = self.plan.outputs(single)
            layout = self._layouts[single] = Layout(self.plan.id, self.kind, outputs, single)
        return layout


def own_config(features: Specs | Config) -> Config:
    """A config of these features, which the caller's later changes leave alone."""
    if isinstance(features, str):
        Compiled.of(features)  # Says that a name needs a server.
    return features.copy() if isinstance(features, Config) else Config(features)


class _InProcess(ParseMethods[Features, Parts]):
    def _parse(
        self,
        config: FrozenConfig | str,
        records: Records,
        options: Options,
        kind: str,
        names: Any,
        single: bool = False,
    ) -> Any:
        skip = bool(options) and skips(options)
        runs, count, scalar = list_runs(records, single)
        compiled = Compiled.of(config)
        check_kind(compiled.kind, kind)
        arrays, details = compiled.plan.parse(
            runs,
            context_of(options) if options else b"",
            list_names(names),
            scalar,
            skip,
            bool(options.get("statistics")),
            options.get("timeout"),
            options.get("threads", 1),
        )
        result = compiled.layout(scalar).assemble(arrays, details, count, not single)
        assert not isinstance(config, str)
        config.restore_names(result)
        return result


_in_process = _InProcess()
parse_example = _in_process.parse_example
parse_single_example = _in_process.parse_single_example
parse_sequence_example = _in_process.parse_sequence_example
parse_single_sequence_example = _in_process.parse_single_sequence_example
parse_example_list = _in_process.parse_example_list
