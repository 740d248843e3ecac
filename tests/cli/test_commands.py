import gzip
import json
import math
import os
import pty
import subprocess
import time
import zlib

import pytest

import exparse
from harness import BINARY, ID, LOAD, example, process, ranking_list, run, sh, tfrecord

RECORDS = [example(id=[i], text=[b"x" * 50]) for i in range(3)]
DATA = tfrecord(RECORDS)
FRAME = len(DATA) // 3


@pytest.fixture
def write(tmp_path):
    def write(content, name="data"):
        if isinstance(content, exparse.Config):
            content.save(tmp_path / "config.json")
            return tmp_path / "config.json"
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else tfrecord(content))
        return tmp_path / name

    return write


def lines(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def infer_and_parse(write, records):
    inferred = run("infer", write(records))
    parsed = run("parse", "--config", write(inferred.stdout.encode(), "inferred"), write(records))
    assert (inferred.returncode, parsed.returncode) == (0, 0), inferred.stderr + parsed.stderr
    return json.loads(inferred.stdout), inferred.stderr, lines(parsed)


def test_infer_examples(write):
    config, notes, parsed = infer_and_parse(
        write,
        [
            example(one=[1], two=[1.0, 2.0], some=[b"a"], clash=[1], never=None, null=[5]),
            example(one=[2], two=[3.0, 4.0], clash=[1.5], null=bytes),
        ],
    )
    assert config["features"] == [
        {"name": "null", "dtype": "int64", "var_len": {}, "empty_as_missing": True},
        {"name": "one", "dtype": "int64", "fixed": {}},
        {"name": "some", "dtype": "string", "var_len": {}},
        {"name": "two", "dtype": "float32", "fixed": {"shape": ["2"]}},
    ]
    assert '"clash" has conflicting dtypes (float32+int64)' in notes
    assert '"never" never has a kind' in notes
    assert "1 (50.0%)" in notes
    assert parsed[1] == {"null": [], "one": 2, "some": [], "two": [3.0, 4.0]}


def test_infer_sequences_even_if_the_first_has_no_lists(write):
    config, _, parsed = infer_and_parse(
        write, [example(id=[1]), example({"id": [2]}, {"even": [[1], [2]], "odd": [[1, 2], int]})]
    )
    assert config["kind"] == "sequence_example"
    assert parsed[1] == {
        "context": {"id": 2},
        "feature_lists": {"even": [1, 2], "odd": [[1, 2], []]},
    }


def test_infer_ranking_lists(write):
    records = [ranking_list({"q": [b"a"]}, [{"r": [1], "t": [1, 2]}, {"r": [2]}])]
    config, _, parsed = infer_and_parse(write, records)
    assert config["kind"] == "example_list"
    assert parsed == [{"context": {"q": "a"}, "items": {"r": [1, 2], "t": [[1, 2], []]}, "size": 2}]
    assert "--kind" in run("infer", write(records + RECORDS)).stderr
    assert (
        json.loads(run("infer", "--kind", "sequence_example", write(RECORDS)).stdout)["kind"]
        == "sequence_example"
    )


@pytest.mark.parametrize("remote", [False, True])
def test_parse_prints_exact_values(write, server, remote):
    features = {
        "i": exparse.FixedLenFeature([2, 1], "int64"),
        "f": exparse.VarLenFeature("float32"),
        "s": exparse.RaggedFeature("string", partitions=[exparse.RaggedFeature.RowLengths("n")]),
        "x": exparse.SparseFeature("n", "i", "int64", 3),
    }
    record = example(
        i=[2**63 - 1, -(2**63)],
        f=[0.1, 1.0, math.nan, -math.inf],
        s=['é"\n'.encode(), b"\xff"],
        n=[2, 0],
    )
    target = ["--target", server.target] if remote else []
    done = run(
        "parse",
        "--config",
        write(exparse.Config(features)),
        write([record, b"", record]),
        "--skip-bad-records",
        *target,
    )
    expected = {
        "f": [0.1, 1.0, "NaN", "-Infinity"],
        "i": [[2**63 - 1], [-(2**63)]],
        "s": [['é"\n', {"base64": "/w=="}], []],
        "x": {"indices": [[0], [2]], "values": [-(2**63), 2**63 - 1], "dense_shape": [3]},
    }
    assert lines(done) == [expected, None, expected]
    assert 'data: record 1, feature "i"' in done.stderr


def test_parse_stops_at_a_bad_record(write):
    done = run("parse", "--config", write(exparse.Config(ID)), write([RECORDS[0], b"", RECORDS[1]]))
    assert (done.returncode, lines(done)) == (1, [{"id": 0}])


@pytest.mark.parametrize(
    "data",
    [
        DATA,
        gzip.compress(DATA),
        zlib.compress(DATA),
        gzip.compress(DATA[:9]) + gzip.compress(DATA[9:]),
    ],
    ids=["plain", "gzip", "zlib", "joined"],
)
def test_compression_is_told_by_content(write, data):
    path = write(data, "misleading.gz")
    with path.open("rb") as stdin:
        assert (
            lines(run("parse", "--config", write(exparse.Config(ID)), path, "-", stdin=stdin))
            == [{"id": i} for i in range(3)] * 2
        )
    assert list(exparse.read_tfrecord(path)) == RECORDS


@pytest.mark.parametrize("length", [0x8B1F, 0x9C78])
def test_plain_file_that_starts_like_a_compressed_one(write, length):
    record = next(
        r for n in range(length - 50, length) if len(r := example(id=[1], x=[b"x" * n])) == length
    )
    assert lines(run("parse", "--config", write(exparse.Config(ID)), write([record]))) == [
        {"id": 1}
    ]
    assert list(exparse.read_tfrecord(write([record]))) == [record]


def flip(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


@pytest.mark.parametrize(
    ("data", "good", "cause"),
    [
        (DATA[:-1], 2, "cut short"),
        (DATA[: FRAME + 3], 1, "cut short"),
        (flip(DATA, FRAME), 1, "length does not match"),
        (flip(DATA, FRAME + 20), 1, "record does not match"),
        (gzip.compress(DATA)[:-4], 3, "cut short"),
        (gzip.compress(DATA, 0)[: 15 + FRAME + 20], 1, "cut short"),
        (b"name,age\nsomeone,3\n", 0, "TFRecord file"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else value,
)
def test_damage_is_located_after_the_good_records(write, data, good, cause):
    place = f"data: record {good} at offset {good * FRAME}"
    done = run("parse", "--config", write(exparse.Config(ID)), write(data))
    assert (done.returncode, len(lines(done))) == (1, good)
    assert place in done.stderr
    assert cause in done.stderr
    read = []
    with pytest.raises(exparse.TFRecordError, match=f"{place}.*{cause}"):
        read.extend(exparse.read_tfrecord(write(data)))
    assert read == RECORDS[:good]


def test_show(write):
    shown = run(
        "show",
        "-n",
        1,
        write([example({"a\x1b": [b"\x1b[2J"], "n": list(range(20))}, {"l": [[0.5]]}), b"\0"]),
    )
    assert shown.stdout.splitlines()[1:] == [
        r'  "a\033"  string[1]   "\x1b[2J"',
        "  n        int64[20]   0 1 2 3 4 5 6 7 ...",
        "  l[0]     float32[1]  0.5",
    ]
    assert shown.returncode == 0


def test_check_reports_every_failing_feature(write):
    config = write(
        exparse.Config(
            {"id": exparse.VarLenFeature("float32"), "text": exparse.FixedLenFeature([2], "string")}
        )
    )
    alone = run("check", config)
    assert alone.returncode == 0
    assert "features text string [batch, 2]" in " ".join(alone.stdout.split())
    done = run("check", config, write(RECORDS), "--max-errors", 1)
    assert done.returncode == 1
    assert "and 2 more FEATURE REASON RECORDS id dtype 3 text shape 3" in " ".join(
        done.stdout.split()
    )
    assert run("check", write(exparse.Config(ID)), write(RECORDS)).returncode == 0


@pytest.fixture(params=["check", "show", "infer"])
def explore(request, write):
    config = write(exparse.Config({"id": exparse.FixedLenFeature([], "int64", 0)}))
    return lambda *files: run(request.param, *[config] * (request.param == "check"), *files)


def test_files_with_no_records_fail(write, explore):
    empty = write(b"", "empty"), write(gzip.compress(b""), "empty.gz")
    done = explore(*empty)
    assert (done.returncode, done.stderr) == (1, "exparse: the files hold no records\n")
    assert explore(*empty, write([b"", *RECORDS])).returncode == 0


@pytest.mark.parametrize(
    "record",
    [b"\x09" + bytes(8) + b"\x10\x07", b"\x1a\x04text", b"\x0a\x02\x08\x01"],
    ids=["numbers", "text", "nested"],
)
def test_file_of_another_message_fails(write, explore, record):
    foreign = write([record, b""], "foreign")
    for files in ([foreign], [foreign, write(RECORDS)], [write(RECORDS), foreign]):
        done = explore(*files)
        assert done.returncode == 1
        assert "foreign: no record has any keys of a tf.Example" in done.stderr
        assert "records parse" not in done.stdout
    assert explore(write([record, RECORDS[0] + record])).returncode == 0


@pytest.mark.parametrize("command", [["check"], ["parse", "--config"]], ids=lambda words: words[0])
def test_file_of_another_kind_fails_although_defaults_would_hide_it(write, command):
    config = write(exparse.Config({"id": exparse.FixedLenFeature([], "int64", 0)}))
    done = run(*command, config, write([example(lists={"id": [[1]]})]))
    assert done.returncode == 1
    assert "they look like sequence_example" in done.stderr


def test_infer_never_rounds_to_all_or_none(write):
    table = run("infer", write([example(most=[1])] * 5011 + [example(rare=[1])])).stderr
    assert "5011 (>99.9%)" in table
    assert "1 (<0.1%)" in table


def test_no_command_prints_a_control_character(write):
    text = "a\x9b2J\u202eb\u2066\x7f"
    data = write([example({text: [text.encode()]})], text)
    config = write(run("infer", data).stdout.encode(), "inferred")
    wrong = write(exparse.Config({text: exparse.FixedLenFeature([], "int64")}))
    for command in (["show"], ["infer"], ["check", wrong], ["parse", "--config", config]):
        done = run(*command, data)
        assert "\\u202e" in done.stdout
        assert not set("\x9b\u202e\u2066\x7f") & set(done.stdout + done.stderr)
    assert lines(done) == [{text: text}]


@pytest.mark.parametrize(
    "text",
    [
        '{\n"features": [{"name": "id", "dtype": "int64"}]\n}\n',
        '# Note.\nfeatures {\nname: "id" dtype: "int64" }',
        '# Note.\nfeature {\nname: "id" type: INT }',
    ],
)
def test_config_reads_the_same_however_it_was_saved(write, text):
    clean = run("check", write(text.encode())).stdout
    assert clean.startswith("id ")
    for variant in (
        text.replace("\n", "\r\n"),
        text.replace("\n", "\r"),
        "\ufeff" + text,
        f"\n\n{text}\n\n",
    ):
        assert run("check", write(variant.encode())).stdout == clean
    assert "save it as UTF-8" in run("check", write(text.encode("utf-16"))).stderr


@pytest.mark.parametrize("command", ["serve", "health", "infer", "parse", "show", "check"])
def test_help_has_an_example(command):
    assert f"Example: exparse {command} " in " ".join(run(command, "--help").stdout.split())


def test_version_is_the_clients():
    assert run("--version").stdout == f"exparse {exparse.__version__}\n"


def test_output_keeps_up_with_a_live_pipe():
    with process(BINARY, "show", "-", stdin=subprocess.PIPE, stdout=subprocess.PIPE) as show:
        show.stdin.write(DATA)
        show.stdin.flush()
        assert b"record 0" in show.stdout.readline()


def test_long_run_shows_progress_on_a_terminal():
    terminal, stderr = pty.openpty()
    with process(
        BINARY, "infer", "-", stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=stderr
    ) as infer:
        os.set_blocking(terminal, False)
        with open(terminal, "rb", buffering=0) as screen:
            while not (shown := screen.read()):
                infer.stdin.write(DATA * 2000)  # Progress is told for whole batches.
                infer.stdin.flush()
                time.sleep(0.1)
    os.close(stderr)
    assert b" records" in shown


@pytest.mark.parametrize(
    "flags",
    [
        ["--in-flight", 3],
        ["--unary", "--concurrency", 2],
        ["--rate", 200],
        ["--echo"],
        ["--echo", "--unary"],
    ],
    ids=str,
)
def test_load_generator(server, write, flags):
    files = ["--config", write(exparse.Config(ID)), "--files", write(RECORDS)]
    report = json.loads(
        sh(
            LOAD,
            "run",
            server.target,
            *files,
            "--count",
            20,
            "--seconds",
            60,
            "--verify-every",
            2,
            "--json",
            *flags,
        )
    )
    assert (report["batches"], report["errors"]) == (20, {})
    assert report["verified"] == (0 if "--echo" in flags else 10)
    assert 0 < report["p50_ms"] <= report["p999_ms"]
