"""Reads and writes TFRecord files with Ray Data. It needs the extra ``ray``.

>>> dataset = exparse.ray.read_tfrecords("s3://bucket/train/")
>>> dataset.select_columns(["fare", "city"]).write_parquet("s3://bucket/parquet/")
"""

try:
    import ray.data  # noqa: F401
except ImportError as cause:
    raise ImportError('exparse.ray needs Ray Data: pip install "ray[data]"') from cause

from exparse.ray.sink import write_tfrecords
from exparse.ray.source import read_tfrecords

__all__ = ["read_tfrecords", "write_tfrecords"]
