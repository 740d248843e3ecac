"""Makes results into JAX's pytrees, once a program has imported JAX."""

from __future__ import annotations

import importlib.abc
import importlib.util
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from exparse.results.features import Features, Layout, Parts
from exparse.results.tensors import RaggedTensor, SparseTensor

# What a result's structure holds must be equal from batch to batch, or `jax.jit` would compile for
# each. So a rebuilt result has no errors or statistics, and its mask of valid rows is a leaf.


def _describe(result: Features | Parts) -> tuple[str, str, bool]:
    return result.config_id, result.kind, result.is_single


def _flatten_features(features: Features) -> tuple[list[Any], Any]:
    from jax.tree_util import DictKey, GetAttrKey

    leaves = [(DictKey(name), value) for name, value in features.items()]
    return [*leaves, (GetAttrKey("valid"), features._mask)], (tuple(features), _describe(features))


def _rebuild_features(structure: Any, children: Sequence[Any]) -> Features:
    names, (config_id, kind, single) = structure
    *values, mask = children
    return Layout(config_id, kind, (), single).adopt(dict(zip(names, values, strict=True)), mask)


def _rebuild_parts(_: None, children: Sequence[Any]) -> Parts:
    parts = Parts(children)
    if isinstance(first := parts[0], Features):
        parts._describe_like(first)
    return parts


def _rebuild_sparse(has_steps: bool, children: Sequence[Any]) -> SparseTensor:
    tensor = SparseTensor(*children)
    tensor._steps = SparseTensor.UNKNOWN if has_steps else None
    return tensor


def _register(jax: ModuleType) -> None:
    trees = jax.tree_util
    trees.register_pytree_with_keys(Features, _flatten_features, _rebuild_features)
    trees.register_pytree_node(Parts, lambda parts: (tuple(parts), None), _rebuild_parts)
    trees.register_pytree_node(
        SparseTensor, lambda tensor: (tuple(tensor), tensor._steps is not None), _rebuild_sparse
    )
    trees.register_pytree_node(
        RaggedTensor,
        lambda tensor: ((tensor.flat_values, tensor.nested_row_splits), None),
        lambda _, children: RaggedTensor(*children),
    )


class _AfterJax(importlib.abc.MetaPathFinder):
    """Lets Python's own finders find JAX, and registers the classes once it has run."""

    _is_asking = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != "jax" or self._is_asking:
            return None
        self._is_asking = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._is_asking = False
        if spec is not None and spec.loader is not None:
            spec.loader = _Loader(spec.loader, self)
        return spec


class _Loader(importlib.abc.Loader):
    def __init__(self, loader: importlib.abc.Loader, finder: _AfterJax) -> None:
        self._loader, self._finder = loader, finder

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        sys.meta_path.remove(self._finder)
        _register(module)


def register_with_jax() -> None:
    """Does so now if JAX has been imported, and otherwise when it is."""
    if (jax := sys.modules.get("jax")) is None:
        sys.meta_path.insert(0, _AfterJax())
    else:
        _register(jax)
