"""The source and the sink, on a Ray cluster of two nodes."""

import glob
import gzip
import os
import pathlib
import signal
import time

import pyarrow as pa
import pytest

import exparse
from exparse.protos.messages import message_class
from harness import ID, example, numbered, tfrecord
from reading import write
from stock_tables import assert_shows

pytestmark = pytest.mark.cluster


@pytest.fixture(scope="module")
def ray():
    import ray
    from ray.cluster_utils import Cluster

    node = {"num_cpus": 2, "object_store_memory": 300 << 20}
    cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
    try:
        cluster.add_node(**node)
        ray.init(
            address=cluster.address,
            runtime_env={"env_vars": {"PYTHONPATH": os.path.dirname(os.path.dirname(__file__))}},
        )
        cluster.wait_for_nodes()
        ray.data.DataContext.get_current().execution_options.preserve_order = True
        yield ray
    finally:
        ray.shutdown()
        cluster.shutdown()


def blocks_of(dataset):
    return list(dataset.iter_batches(batch_size=None, batch_format="pyarrow"))


def test_one_schema_serves_all_blocks_and_survives_the_sink(ray, tmp_path):
    shards = [
        [example({"a": [1], "b": [b"x"]}, {"s": [[1.5], None]})] * 3,
        [],
        [example(b=[b"y", b"z"]), example(b=bytes)],
    ]
    files = {f"in/part-{i}": tfrecord(records) for i, records in enumerate(shards)}
    # Compression goes by the content, and files of other formats are left out.
    files |= {"in/part-0": gzip.compress(files["in/part-0"]), "in/_SUCCESS": b"done"}
    write(tmp_path, files)
    records = [record for shard in shards for record in shard]
    dataset = exparse.ray.read_tfrecords(tmp_path / "in")
    schema = exparse.read_arrow(tmp_path / "in").schema
    assert dataset.schema(fetch_if_missing=False).base_schema == schema
    assert {block.schema for block in blocks_of(dataset)} == {schema}
    assert_shows(pa.concat_tables(blocks_of(dataset)), records)
    for compression in ("none", "gzip"):
        out = tmp_path / compression
        exparse.ray.write_tfrecords(dataset, out, feature_lists=["s"], compression=compression)
        assert_shows(pa.table(exparse.read_arrow(out)), records)
    assert all(gzip.decompress(path.read_bytes())[:2] != b"\x1f\x8b" for path in out.glob("*.gz"))


def test_globs_shards_and_file_systems(ray, tmp_path, monkeypatch):
    exparse.write_tfrecord(tmp_path / "part@3", exparse.encode_examples({"id": range(9)}))
    monkeypatch.chdir(tmp_path)
    for paths in ("part@3", tmp_path / "part-*", "part-0000?-of-00003", [f"file://{tmp_path}"]):
        assert exparse.ray.read_tfrecords(paths).sum("id") == 36
    inside = pa.fs.SubTreeFileSystem(str(tmp_path.parent), pa.fs.LocalFileSystem())
    assert exparse.ray.read_tfrecords(tmp_path.name, ID, filesystem=inside).count() == 9
    with pytest.raises(FileNotFoundError, match="absent"):
        exparse.ray.read_tfrecords(tmp_path / "absent*")
    with pytest.raises(TypeError, match="colums"):
        exparse.ray.read_tfrecords(tmp_path, colums=["id"])


def test_column_selection_reaches_the_parser_and_an_error_names_the_record(ray, tmp_path):
    write(tmp_path, {"data": tfrecord([example(id=[1], x=[1]), example(id=[2], x=[b"no number"])])})
    dataset = exparse.ray.read_tfrecords(tmp_path, ID | {"x": exparse.VarLenFeature("int64")})
    assert dataset.select_columns(["id"]).take_all() == [{"id": 1}, {"id": 2}]
    assert dataset.count() == 2
    with pytest.raises(exparse.InvalidRecordError, match=rf'{tmp_path}/data: record 1.*"x"'):
        dataset.take_all()


def test_no_transform_hides_a_late_key(ray, tmp_path):
    records = [example({"id": [1], "x": [1]}, {"s": [[1]]})] * 300
    write(tmp_path, {"good": tfrecord(records), "late": tfrecord([*records, example(new=[1])])})
    for name in ("good", "late"):
        dataset = exparse.ray.read_tfrecords(tmp_path / name, sample=10)
        for changed in (dataset.rename_columns({"id": "k"}), dataset.drop_columns(["x", "s"])):
            if name == "good":
                assert len(changed.take_all()) == 300
                continue
            with pytest.raises(exparse.InvalidRecordError, match=r'record 300.*"new"'):
                changed.take_all()
    chosen = exparse.ray.read_tfrecords(tmp_path / "late", columns=["id", "x"], sample=10)
    assert chosen.drop_columns(["x"]).sum("id") == 300


def test_records_survive_numpy_batches_and_a_shared_name(ray, tmp_path):
    records = [example({"a": [1] * n}, {"a": [[2, 3]] * n}) for n in (2, 3)]
    write(tmp_path, {"in": tfrecord(records)})
    dataset = exparse.ray.read_tfrecords(tmp_path / "in").map_batches(lambda batch: batch)
    exparse.ray.write_tfrecords(dataset, tmp_path / "out", feature_lists="feature_lists/a")
    parse = message_class("SequenceExample").FromString
    assert list(map(parse, exparse.read_tfrecord(tmp_path / "out"))) == list(map(parse, records))


def test_a_bad_row_leaves_no_part_of_its_block(ray, tmp_path):
    dataset = ray.data.from_arrow(pa.table({"x": [[7] * 50] * 29_999 + [[None]]}))
    with pytest.raises(exparse.ConversionError, match="row 29999"):
        exparse.ray.write_tfrecords(dataset, tmp_path)
    assert list(exparse.read_tfrecord(tmp_path)) == []


def test_a_task_uses_only_its_cpus(ray, tmp_path):
    write(tmp_path, {"data": tfrecord([example(x=[b"x" * 2**20])] * 300)})

    def count_threads(batch):
        names = [pathlib.Path(path).read_text() for path in glob.glob("/proc/self/task/*/comm")]
        return {"threads": [names.count("exparse-files\n")]}

    for cpus in (1, 2):
        dataset = exparse.ray.read_tfrecords(tmp_path, num_cpus=cpus, override_num_blocks=1)
        # With the same resources, Ray runs this in the task that reads.
        counted = dataset.map_batches(
            count_threads, batch_size=None, batch_format="pyarrow", num_cpus=cpus
        )
        assert counted.max("threads") == cpus - 1


def test_killing_a_worker_loses_and_repeats_no_record(ray, tmp_path):
    files, each = 8, 30_000
    write(tmp_path, {f"in/{i}": numbered(range(i * each, (i + 1) * each)) for i in range(files)})
    context = ray.data.DataContext.get_current()
    # A task has then handed on some blocks by the time that it is killed.
    usual, context.target_max_block_size = context.target_max_block_size, 50_000

    def die_once_in_mid_file(batch):
        time.sleep(0.05)
        (tmp_path / f"node-{ray.get_runtime_context().get_node_id()}").touch()
        if 3.8 * each in batch["id"] and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return batch

    try:
        dataset = exparse.ray.read_tfrecords(tmp_path / "in", override_num_blocks=files)
        exparse.ray.write_tfrecords(dataset.map_batches(die_once_in_mid_file), tmp_path / "out")
    finally:
        context.target_max_block_size = usual
    assert (tmp_path / "killed").exists() and len(list(tmp_path.glob("node-*"))) == 2
    ids = pa.table(exparse.read_arrow(tmp_path / "out"))["id"].to_pylist()
    assert sorted(ids) == list(range(files * each))


def test_the_sink_takes_tensor_columns_and_refuses_objects(ray, tmp_path):
    exparse.ray.write_tfrecords(ray.data.range_tensor(2, shape=(2, 2)), tmp_path / "tensors")
    assert pa.table(exparse.read_arrow(tmp_path / "tensors")).to_pydict() == {
        "data": [[0] * 4, [1] * 4]
    }
    with pytest.raises(exparse.ConversionError, match='column "thing"'):
        exparse.ray.write_tfrecords(ray.data.from_items([{"thing": range}]), tmp_path / "objects")
