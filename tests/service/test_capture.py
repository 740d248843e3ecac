"""--capture-dir: the records that a server keeps, and the bounds on them."""

import collections
import time

import pytest

import exparse
from harness import ID, eventually, example, http_get, run
from monitoring import sending

BAD = example(id=[b"secret"])


@pytest.fixture
def capturing(serve, tmp_path):
    def start(*flags):
        exparse.Config(ID).save(tmp_path / "shop.json")
        return serve("--config-dir", tmp_path, "--capture-dir", tmp_path / "kept", *flags)

    return start


def kept(folder, kind):
    return list(exparse.read_tfrecord(folder / "kept/shop" / kind))


@pytest.mark.both_transports
def test_refused_and_sampled_records_are_private_files_that_the_tools_read(capturing, tmp_path):
    server = capturing()
    client, user, good = server.client(), example(user=[7]), example(id=[1])
    with pytest.raises(exparse.InvalidRecordError):
        client.parse_example([example(id=[9]), BAD], "shop")
    client.parse_example([good, b"\xff"], "shop", on_error="skip", context=user)
    client.parse_example([example(other=[1])], {"other": exparse.VarLenFeature("int64")})
    eventually(lambda: server.metric("exparse_captured_records_total") == 3)

    assert kept(tmp_path, "refused") == [BAD, user + b"\xff"]
    assert kept(tmp_path, "sampled") == [user + good]
    paths = [tmp_path / "kept", *(tmp_path / "kept").rglob("*")]
    assert {path.stat().st_mode & 0o77 for path in paths} == {0}
    assert [path.name for path in (tmp_path / "kept").iterdir()] == ["shop"]
    assert "secret" in run("show", "kept/shop/refused", "--limit", 1, cwd=tmp_path).stdout
    assert run("check", "shop.json", "kept/shop/refused", cwd=tmp_path).returncode == 1
    assert (
        run(
            "stats",
            "--config",
            "shop.json",
            "kept/shop/sampled",
            "-o",
            "next.stats.pb",
            cwd=tmp_path,
        ).returncode
        == 0
    )
    for page in ("/", "/metrics", "/config?name=shop", "/kept/shop/refused"):
        assert "secret" not in http_get(server.http + page)[1]


def test_a_context_that_is_cut_short_is_kept_without_the_bytes_that_complete_it(
    capturing, tmp_path
):
    server, good = capturing(), example(id=[1])
    with pytest.raises(exparse.InvalidRecordError):
        server.client().parse_example([good[5:]], "shop", context=good[:5])
    server.stop()
    assert kept(tmp_path, "refused") == [good[:5]]


def test_a_record_that_waits_for_its_rate_is_written_at_shutdown(capturing, tmp_path):
    server, large = capturing("--capture-rate", 1), example(id=[1], image=[bytes(1 << 20)])
    server.client().parse_example([large], "shop")
    server.stop()
    assert kept(tmp_path, "sampled") == [large]


def test_the_sample_is_fair_and_within_its_rate(capturing, tmp_path):
    started = time.monotonic()
    server = capturing("--capture-rate", "500")
    batch = [example(id=[place // 25]) for place in range(100)]
    with sending(server, lambda client: client.parse_example(batch, "shop"), every=0.002):
        eventually(lambda: server.metric("exparse_captured_records_total") >= 1000)
    server.stop()
    records = kept(tmp_path, "sampled")
    assert len(records) <= 500 * (time.monotonic() - started + 6)
    quarters = collections.Counter(exparse.parse_example(records, ID)["id"].tolist())
    assert all(0.17 < quarters[quarter] / len(records) < 0.33 for quarter in range(4))


def test_old_files_make_room_and_other_files_stay(capturing, tmp_path):
    (tmp_path / "kept/shop/sampled").mkdir(parents=True)
    (mine := tmp_path / "kept/shop/sampled/_mine").write_bytes(bytes(300_000))
    large = [example(id=[1], filler=[bytes(4000)])] * 40
    for _ in range(2):  # The second server counts the first one's files.
        server = capturing("--capture-bytes", "256KiB")
        server.client().parse_example([BAD], "shop", on_error="skip")
        with sending(server, lambda client: client.parse_example(large, "shop"), every=0.05):
            eventually(lambda s=server: s.metric("exparse_captured_records_total") > 100)
        server.stop()
        sizes = [path.stat().st_size for path in (tmp_path / "kept").rglob("*.tfrecord")]
        assert 128 << 10 < sum(sizes) <= 256 << 10
    assert kept(tmp_path, "refused") == [BAD] * 2
    assert mine.exists()


def test_calls_go_on_while_nothing_can_be_written(capturing, tmp_path):
    server = capturing()
    (obstacle := tmp_path / "kept/shop").write_text("")
    batch = [example(id=[1])]
    with sending(server, lambda client: client.parse_example(batch, "shop"), every=0.02):
        eventually(lambda: server.metric("exparse_capture_lost_records_total"))
        assert eventually(lambda: server.events("capture_failed"))[0]["config"] == "shop"
        obstacle.unlink()
        eventually(lambda: server.metric("exparse_captured_records_total"))


def test_a_folder_that_cannot_be_made_stops_the_start(tmp_path):
    flags = ["--listen", f"unix:{tmp_path}/s", "--metrics-listen", "127.0.0.1:0"]
    refused = run("serve", *flags, "--capture-dir", tmp_path / "no/such", timeout=20)
    assert (refused.returncode != 0, "no/such" in refused.stderr) == (True, True)
