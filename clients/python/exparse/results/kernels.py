"""The per-value work of the conversions: the extension's, or NumPy's in the remote-only package."""

from typing import TYPE_CHECKING

from exparse import extension

if TYPE_CHECKING or not extension.is_installed():
    from exparse.results import numpy_kernels as kernels
else:
    kernels = extension.native

__all__ = ["kernels"]
