"""Results as JAX's pytrees."""

import sys

import numpy as np
import pytest

import exparse
from exparse import FixedLenFeature, FixedLenSequenceFeature, RaggedFeature, VarLenFeature
from harness import example, plain, ranking_list, sh

pytestmark = pytest.mark.training
FEATURES = {
    "x": FixedLenFeature([], "float32"),
    "r": RaggedFeature("float32"),
    "s": VarLenFeature("float32"),
}


def records(count):
    return [example(x=[float(i)], r=[1.0, 2.0], s=[3.0]) for i in range(count)]


@pytest.mark.parametrize("imports", ["exparse, jax", "jax, exparse"])
def test_either_may_be_imported_first(imports):
    program = f"""
import importlib.util, {imports}
assert importlib.util.find_spec("jax")
batch = exparse.parse_example([b""], {{"x": exparse.FixedLenFeature([], "int64", 2)}})
print(jax.jit(lambda b: b["x"] + b.num_rows)(batch))
"""
    assert sh(sys.executable, "-c", program) == "[3]\n"


def test_a_function_of_batches_compiles_once():
    import jax

    traces = []

    @jax.jit
    def total(batch):
        traces.append(batch.num_rows)
        return batch["x"].sum() + batch["r"].flat_values.sum() + batch["s"].values.sum()

    batches = [exparse.parse_example(records(4), dict(FEATURES)) for _ in range(3)]
    assert [total(batch) for batch in [*batches, jax.device_put(batches[0])]] == [30] * 4
    assert traces == [4]


def test_a_mapped_result_is_a_result():
    import jax

    batch = exparse.parse_example(records(4), FEATURES)
    twin = jax.tree.map(np.copy, batch)
    assert jax.tree.structure(twin) == jax.tree.structure(batch)
    assert plain(exparse.to_numpy(twin)) == plain(exparse.to_numpy(batch))
    assert exparse.to_list(twin) == exparse.to_list(batch)
    assert (twin.num_rows, twin.config_id, twin.valid.tolist()) == (4, batch.config_id, [True] * 4)
    dense = exparse.parse_example(records(4), {"x": FEATURES["x"]})
    assert jax.tree.map(lambda leaf: leaf[:3], dense).num_rows == 3


def test_the_mask_of_skipped_records_goes_with_the_batch():
    import jax

    good = jax.jit(lambda batch: batch.valid.sum())
    assert good(exparse.parse_example([*records(2), b""], FEATURES, on_error="skip")) == 2


def test_results_of_several_parts():
    import jax

    steps = {"p": FixedLenSequenceFeature([], "float32"), "v": VarLenFeature("float32")}
    sequences = exparse.parse_sequence_example(
        [example({}, {"p": [[1.0]], "v": [[2.0], float]})], None, steps
    )
    ranking = exparse.parse_example_list(
        [ranking_list({}, [{"x": [1.0]}])], None, {"x": FEATURES["x"]}
    )
    for parts in (sequences, ranking):
        twin = jax.tree.map(np.asarray, jax.jit(lambda same: same)(parts))
        assert type(twin) is exparse.Parts and twin.num_rows == 1
        assert plain(exparse.to_numpy(twin)).keys() == plain(exparse.to_numpy(parts)).keys()
