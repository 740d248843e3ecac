"""A server with baselines. tests/service/recent_test.cc has how its window moves."""

import itertools
import json
import re
import shutil

import pytest

import exparse
from drifting import FEATURES, make_baseline, records
from harness import eventually, example, http_get


def drifted(server):
    return re.findall(r'^exparse_feature_drifted.*feature="(.*?)".* 1$', server.scrape(), re.M)


def everything_shown(server):
    pages = [http_get(server.http + path)[1] for path in ("/", "/config?name=shop", "/metrics")]
    server.stop()
    return "".join(pages) + json.dumps(server.events("feature_drifted"))


@pytest.mark.both_transports
@pytest.mark.parametrize("reveal", [False, True])
def test_faults_are_named_and_no_value_is_shown(serve, tmp_path, reveal):
    config = exparse.Config(FEATURES)
    config.message.value_statistics = reveal
    make_baseline(tmp_path, config, records(2000, 0))
    server = serve("--config-dir", tmp_path)
    assert server.metric("exparse_feature_drifted", config="shop", feature="price") == 0

    def broken(row):
        added = {'new "key"': [b"SECRET"], f"SECRET{row['user'][0]}": [1]}
        return {
            "city": [b"Lima"],
            "tags": [b"SECRET"] * len(row["tags"]),
            "hour": [987654 + 999 * row["hour"][0]],
        } | added

    server.client().parse_example(records(1500, 1, broken), config)  # The same ID as the name has.
    assert eventually(lambda: drifted(server)) == ["city", "hour", "tags"]
    assert server.metric("exparse_feature_drift_score", feature="hour") == 1
    assert re.findall(r"^exparse_new_key_share(.*)", server.scrape(), re.M) == [
        r'{config="shop",key="new \"key\""} 1'
    ]
    shown = everything_shown(server)
    assert "100% of values are above the baseline" in shown
    assert not re.search("SECRET|987654|1010631", shown)
    assert ("Lima" in shown, "Pune" in shown, "string 2 by rank" in shown) == (
        reveal,
        reveal,
        not reveal,
    )


def test_a_feature_that_fails_every_batch_is_named(serve, tmp_path):
    make_baseline(tmp_path, FEATURES, records(500, 0))
    server = serve("--config-dir", tmp_path)
    with pytest.raises(exparse.InvalidRecordError):
        server.client().parse_example(records(500, 1, lambda row: {"hour": [1.5]}), "shop")
    assert eventually(lambda: drifted(server)) == ["hour"]


def test_new_keys_are_few(serve, tmp_path):
    make_baseline(tmp_path, FEATURES, records(500, 0))
    server = serve("--config-dir", tmp_path)
    server.client().parse_example(
        records(500, 1, lambda row: {f"k{i}": [1] for i in range(50)}), "shop"
    )
    assert eventually(lambda: server.metric("exparse_new_key_share")) == 8


def test_a_baseline_is_reloaded_and_never_stops_parsing(serve, tmp_path):
    make_baseline(tmp_path, {"z": exparse.VarLenFeature("int64")}, [example(z=[1])])
    baseline = tmp_path / "shop.stats.pb"
    of_other_data = baseline.read_bytes()
    make_baseline(tmp_path, FEATURES, records(500, 0))
    good = baseline.read_bytes()
    baseline.write_bytes(good[:100])
    server = serve("--config-dir", tmp_path)

    def settles(broken, watched, failures):
        def state():
            return (
                server.metric("exparse_broken_baseline_files"),
                server.metric("exparse_feature_drifted") is not None,
                server.metric("exparse_baseline_reloads_total", result="failed"),
                len(server.events("baseline_load_failed")),
            )

        eventually(lambda: state() == (broken, watched, failures, failures))
        assert ("baseline file cannot be used" in http_get(server.http)[1]) == broken
        assert server.client().parse_example([example(hour=[3])], "shop")["hour"][0] == 3
        assert server.metric("exparse_broken_config_files") == 0

    settles(broken=1, watched=False, failures=1)
    baseline.write_bytes(good)
    settles(broken=0, watched=True, failures=1)
    baseline.write_bytes(b"")
    settles(broken=1, watched=True, failures=2)  # By its last good version.
    baseline.write_bytes(of_other_data)
    settles(broken=1, watched=True, failures=3)
    baseline.write_bytes(good)
    settles(broken=0, watched=True, failures=3)
    exparse.Config(FEATURES | {"more": FEATURES["tags"]}).save(tmp_path / "shop.json")
    eventually(lambda: server.metric("exparse_feature_drifted", feature="more") == 0)
    baseline.unlink()
    settles(broken=0, watched=False, failures=3)


def test_baselines_share_an_eighth_of_the_budget(serve, tmp_path):
    make_baseline(tmp_path, FEATURES, records(500, 0))
    for i, ending in itertools.product(range(80), (".json", ".stats.pb")):
        shutil.copy(tmp_path / f"shop{ending}", tmp_path / f"copy{i}{ending}")
    server = serve("--config-dir", tmp_path, "--memory-budget", "64MiB")
    assert "memory-budget" in server.events("baseline_load_failed")[0]["cause"]
    assert 40 < server.metric("exparse_broken_baseline_files") < 80
    assert server.metric("exparse_memory_in_configs_bytes") < 12 << 20
    assert len(server.client().parse_example([example(user=[bytes(5 << 20)])], "shop")["user"]) == 1


@pytest.mark.parametrize(
    ("words", "others", "cause"), [(10, 20, "an eighth of"), (1000, 0, "loading it takes")]
)
def test_a_baseline_that_is_too_large_leaves_the_last_good_one(
    serve, tmp_path, words, others, cause
):
    keys = [f"k{i}" for i in range(200)]
    features = {key: exparse.VarLenFeature("string") for key in keys}
    many = [example({key: [b"%0200d" % (i // 2)] for key in keys}) for i in range(2 * words)]
    make_baseline(tmp_path, features, many)
    large = (tmp_path / "shop.stats.pb").read_bytes()
    make_baseline(tmp_path, features, [example({key: [b"x"] for key in keys})] * 200)
    for i in range(others):  # Small ones, which leave little of the baselines' share.
        make_baseline(tmp_path, {"k0": features["k0"]}, [example(k0=[b"x"])], f"with{i}")
    server = serve("--config-dir", tmp_path, "--memory-budget", "32MiB")
    assert server.metric("exparse_feature_drifted", config="shop") == 0
    earlier = len(server.events("baseline_load_failed"))
    (tmp_path / "shop.stats.pb").write_bytes(large)
    assert cause in eventually(lambda: server.events("baseline_load_failed")[earlier:])[0]["cause"]
    assert server.metric("exparse_feature_drifted", config="shop") == 0


def test_records_too_large_to_sample_are_counted(serve, tmp_path):
    make_baseline(tmp_path, FEATURES, records(500, 0))
    server = serve("--config-dir", tmp_path, "--memory-budget", "128MiB")
    server.client().parse_example([example(unread=[bytes(17 << 20)])], "shop")
    assert eventually(lambda: server.metric("exparse_drift_unsampled_records_total")) == 1
    assert eventually(lambda: server.events("records_not_sampled"))
