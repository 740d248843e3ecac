"""Baselines as tensorflow-metadata reads and writes them, with NumPy's figures beside them."""

import collections
import math

import numpy as np
import pytest
from google.protobuf import text_format

import exparse
from drifting import FEATURES, check, make_baseline, records, rows
from harness import example

pytestmark = pytest.mark.peers


def read(path):
    from tensorflow_metadata.proto.v0 import statistics_pb2

    statistics = statistics_pb2.DatasetFeatureStatisticsList.FromString(path.read_bytes())
    statistics.DiscardUnknownFields()
    assert statistics.ByteSize() == path.stat().st_size
    return statistics


@pytest.mark.parametrize(("count", "rank_error"), [(3000, 0), (40_000, 0.003)])
def test_counts_and_quantiles_are_numpys(tmp_path, count, rank_error):
    make_baseline(tmp_path, FEATURES, records(count, 0))
    [dataset] = read(tmp_path / "shop.stats.pb").datasets
    keys = {feature.path.step[0]: feature for feature in dataset.features}
    assert (dataset.num_examples, set(keys)) == (count, {*FEATURES, "unread"})
    for key in FEATURES:
        lists = [row[key] for row in rows(count, 0) if key in row]
        values, sizes = np.concatenate(lists), list(map(len, lists))
        stats = getattr(keys[key], keys[key].WhichOneof("stats"))
        common = stats.common_stats
        assert (common.num_non_missing, common.num_missing) == (len(lists), count - len(lists))
        assert (common.min_num_values, common.max_num_values, common.tot_num_values) == (
            min(sizes),
            max(sizes),
            sum(sizes),
        )
        if values.dtype.kind == "S":
            counts = collections.Counter(value.decode() for value in values)
            assert stats.unique == pytest.approx(len(counts), rel=0.1 if key == "user" else 0)
            assert all(top.frequency == counts[top.value] for top in stats.top_values)
            assert stats.top_values[0].frequency == max(counts.values())
            continue
        values = values.astype("float32").astype(float)
        assert (stats.min, stats.max, stats.num_zeros) == (
            values.min(),
            values.max(),
            (values == 0).sum(),
        )
        assert (stats.mean, stats.std_dev) == pytest.approx((values.mean(), values.std()))
        [tenths] = (found for found in stats.histograms if found.type == found.QUANTILES)
        edges = [(i / 10, bucket.high_value) for i, bucket in enumerate(tenths.buckets, 1)]
        for share, edge in [*edges, (0.5, stats.median)]:
            shares = np.clip([share - rank_error - 1e-12, share + rank_error], 0, 1)
            low, high = np.quantile(values, shares, method="inverted_cdf")
            assert low <= edge <= high


def test_feature_lists_are_in_tfdvs_struct(tmp_path):
    config = exparse.Config(feature_lists={"x": exparse.VarLenFeature("float32")})
    make_baseline(tmp_path, config, [example({}, {"x": [[1.0, math.nan], [3.0]]})])
    parent, key = read(tmp_path / "shop.stats.pb").datasets[0].features
    assert (parent.type, key.path.step[:]) == (parent.STRUCT, ["##SEQUENCE##", "x"])
    assert (key.num_stats.mean, key.num_stats.histograms[0].num_nan) == (2, 1)


@pytest.mark.parametrize("start", ["", "\ufeff", "# A note.\r\n\r\n"])
def test_text_format_with_none_of_our_own_statistics(tmp_path, start):
    make_baseline(tmp_path, FEATURES, records(3000, 0))
    statistics = read(tmp_path / "shop.stats.pb")
    for feature in statistics.datasets[0].features:
        feature.ClearField("custom_stats")
    text = text_format.MessageToString(statistics).replace("\n", "\r\n")
    (tmp_path / "text").write_bytes((start + text).encode())
    assert check(tmp_path, records(2000, 1), "text")["drifted"] == {}
    stuck = records(2000, 1, lambda row: {"hour": [13], "city": [b"OSLO"]})
    assert set(check(tmp_path, stuck, "text")["drifted"]) == {"hour", "city"}
