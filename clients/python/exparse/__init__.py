"""Parses ``tf.Example`` records into NumPy arrays, in this process or on an exparse server.

>>> features = {"age": exparse.FixedLenFeature([], "int64", -1)}
>>> ages = exparse.parse_example(records, features)["age"]
>>> with exparse.Client("unix:/run/exparse/exparse.sock") as client:
...     ages = client.parse_example(records, features)["age"]
"""

import importlib
from typing import TYPE_CHECKING, Any

from exparse import errors, extension
from exparse.analysis.check import CheckReport
from exparse.analysis.statistics import KeyStatistics, Statistics
from exparse.data.dataset import TFRecordDataset
from exparse.data.tfrecord import read_tfrecord
from exparse.encoding.records import EncodedRecords
from exparse.errors import (
    ClosedError,
    ConversionError,
    DeadlineExceededError,
    Error,
    ForkError,
    InvalidRecordError,
    InvalidSpecError,
    LimitError,
    MissingExtensionError,
    NoFilesError,
    TFRecordError,
    UnavailableError,
    UnknownConfigError,
    WriteError,
)
from exparse.remote.operations import ConfigInfo
from exparse.results import pytrees as _pytrees
from exparse.results.convert import to_arrow, to_dense, to_list, to_numpy, to_torch
from exparse.results.features import Features, Parts
from exparse.results.tensors import RaggedTensor, SparseTensor, StringArray
from exparse.specs.config import Config
from exparse.specs.features import (
    CrossFeature,
    FixedLenFeature,
    FixedLenSequenceFeature,
    RaggedFeature,
    SparseFeature,
    VarLenFeature,
)
from exparse.tables.reader import ArrowReader

if TYPE_CHECKING or extension.is_installed():
    from exparse.analysis.check import check
    from exparse.analysis.infer import infer
    from exparse.analysis.statistics import stats
    from exparse.data.counts import count_records
    from exparse.data.writing import write_tfrecord
    from exparse.encoding.encode import (
        encode_example_list,
        encode_examples,
        encode_sequence_examples,
    )
    from exparse.parsing.local import (
        parse_example,
        parse_example_list,
        parse_sequence_example,
        parse_single_example,
        parse_single_sequence_example,
    )
    from exparse.tables.reader import read_arrow

if TYPE_CHECKING:
    from exparse.data.torch_dataset import TorchDataset as TorchDataset
    from exparse.remote.async_client import AsyncClient
    from exparse.remote.channel import Tls
    from exparse.remote.client import Client

# The build, both packages and `make tag` take the version from this line.
__version__ = "0.3.0"

__all__ = [
    "ArrowReader",
    "AsyncClient",
    "CheckReport",
    "Client",
    "ClosedError",
    "Config",
    "ConfigInfo",
    "ConversionError",
    "CrossFeature",
    "DeadlineExceededError",
    "EncodedRecords",
    "Error",
    "Features",
    "FixedLenFeature",
    "FixedLenSequenceFeature",
    "ForkError",
    "InvalidRecordError",
    "InvalidSpecError",
    "KeyStatistics",
    "LimitError",
    "MissingExtensionError",
    "NoFilesError",
    "Parts",
    "RaggedFeature",
    "RaggedTensor",
    "SparseFeature",
    "SparseTensor",
    "Statistics",
    "StringArray",
    "TFRecordDataset",
    "TFRecordError",
    "Tls",
    "UnavailableError",
    "UnknownConfigError",
    "VarLenFeature",
    "WriteError",
    "check",
    "count_records",
    "encode_example_list",
    "encode_examples",
    "encode_sequence_examples",
    "infer",
    "parse_example",
    "parse_example_list",
    "parse_sequence_example",
    "parse_single_example",
    "parse_single_sequence_example",
    "read_arrow",
    "read_tfrecord",
    "stats",
    "to_arrow",
    "to_dense",
    "to_list",
    "to_numpy",
    "to_torch",
    "write_tfrecord",
]

_pytrees.register_with_jax()

_LACKING = [name for name in __all__ if name.islower() and name not in globals()]
for _name in _LACKING:
    __all__.remove(_name)

# These import gRPC or PyTorch, so their modules are loaded on first use.
_MODULES = {
    "AsyncClient": "remote.async_client",
    "Client": "remote.client",
    "Tls": "remote.channel",
    "TorchDataset": "data.torch_dataset",
}


def __getattr__(name: str) -> Any:
    if name in _LACKING:
        raise errors.MissingFunctionError
    if name == "ray":
        return importlib.import_module("exparse.ray")
    if name not in _MODULES:
        raise AttributeError(f"module 'exparse' has no attribute {name!r}")
    return getattr(importlib.import_module(f"exparse.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
