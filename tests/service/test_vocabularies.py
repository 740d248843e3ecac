"""Vocabularies in specs and in files, and the refusals of the other options for strings."""

import gzip
import json
import os
import re
import tempfile
import time
from pathlib import Path

import numpy as np
import pytest

import exparse
from exparse import FixedLenFeature, FixedLenSequenceFeature, VarLenFeature
from exparse.protos.messages import message_class
from harness import Server, eventually, example, http_get, ranking_list, run, tfrecord

WORDS = ["red", "dark green", "blé"]
RECORD = example(c=[word.encode() for word in [*WORDS[::-1], "RED", ""]])


def save(folder, text, file="colours.txt"):
    spec = {"name": "c", "dtype": "string", "var_len": {}, "vocabulary_file": file}
    (folder / "colours.txt").write_bytes(text)
    (folder / "named.json").write_text(json.dumps({"features": [spec]}))
    return folder / "named.json"


def ids(parser, config):
    return parser.parse_example([RECORD], config)["c"].values.tolist()


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("last_ends", [0, 1, 3])
def test_the_words_make_the_id(tmp_path, end, encoding, last_ends):
    config = exparse.Config.load(
        save(tmp_path, (end.join(WORDS) + end * last_ends).encode(encoding))
    )
    inline = exparse.Config({"c": VarLenFeature("string", vocabulary=np.array(WORDS))})
    assert ids(exparse, config) == ids(exparse, inline) == [2, 1, 0, -1, -1]
    assert config.id == inline.id


@pytest.mark.parametrize(
    ("text", "file", "cause"),
    [
        (b"a\nb\na\n", "colours.txt", "repeated word: words 1 and 3"),
        (b"a\n\nb\n", "colours.txt", "line 2 is blank"),
        (b"\n", "colours.txt", "it has no words"),
        (b"9 a\n7 b c\n7 d\n2 e\n1 f\n", "colours.txt", "each line starts with a count"),
        ("a\nb".encode("utf-16"), "colours.txt", "UTF-16"),
        (b"a", "absent.txt", '"absent.txt": No such file'),
        (b"a", ".", "Is a directory"),
        (b"a", "/etc/hostname", "within the config file's folder"),
        (b"a", "x/../../colours.txt", "within the config file's folder"),
    ],
)
def test_bad_file_is_refused_with_its_cause(tmp_path, text, file, cause):
    done = run("check", save(tmp_path, text, file))
    assert done.returncode == 1
    assert 'named.json:1: feature "c": ' in done.stderr and cause in done.stderr


def test_server_follows_the_file_and_counts_unknown_words(serve, tmp_path):
    save(tmp_path, b"red\n")
    server = serve("--config-dir", tmp_path)
    with server.client() as client:
        assert ids(client, "named") == [-1, -1, 0, -1, -1]
        assert server.metric("exparse_feature_out_of_vocabulary_total", feature="c") == 4
        with (tmp_path / "colours.txt").open("w") as half:
            half.write("RED\n")
            half.flush()
            with pytest.raises(AssertionError):
                eventually(lambda: len(server.events("config_loaded")) > 1, 2)
            half.write("red\n")
        eventually(lambda: ids(client, "named") == [-1, -1, 1, 0, -1])
        (tmp_path / "colours.txt").unlink()
        eventually(lambda: server.metric("exparse_broken_config_files") == 1)
        assert ids(client, "named") == [-1, -1, 1, 0, -1]
        (tmp_path / "colours.txt").write_text("blé")
        eventually(lambda: ids(client, "named") == [0, -1, -1, -1, -1])
    assert "Unknown words" in http_get(server.http + "/config?name=named")[1]


def test_defaults_padding_and_skipped_records_are_not_unknown_words(serve):
    server = serve()
    features = {
        "c": FixedLenFeature([2], "string", ["?", "red"], vocabulary=WORDS),
        "p": FixedLenSequenceFeature([], "string", True, vocabulary=WORDS, oov_buckets=1),
    }
    units = [{"c": [b"?", b""], "p": [b"", b"red"]}, {}]
    records = [ranking_list({}, units), ranking_list({}, [{"c": [b"one"], "p": [b"?"]}])]
    items = server.client().parse_example_list(records, None, features, on_error="skip")[1]
    assert items["c"].tolist() == [[[-1, -1], [-1, 0]], [[-1, 0], [-1, 0]]]
    assert items["p"][0].tolist() == [[3, 0], [3, 3]]
    unknown = "exparse_feature_out_of_vocabulary_total"
    assert [server.metric(unknown, feature=name) for name in "cp"] == [2, 1]


def test_client_cannot_name_a_file(client, tmp_path):
    (tmp_path / "words").write_text("red")
    config = exparse.Config({"c": VarLenFeature("string")})
    config.message.features[0].vocabulary_file = str(tmp_path / "words")
    for parser in client, exparse:
        with pytest.raises(exparse.InvalidSpecError, match="only a config file may name"):
            ids(parser, config)


def test_a_million_words_are_held_once_and_count_against_the_budget(serve, tmp_path):
    save(tmp_path, b"\n".join(b"word %d" % number for number in range(1_000_000)) + b"\nred")
    config = json.loads((tmp_path / "named.json").read_text())
    config["features"] += [config["features"][0] | {"name": f"c{i}", "key": "c"} for i in range(3)]
    (tmp_path / "named.json").write_text(json.dumps(config))
    server = serve("--config-dir", tmp_path, "--memory-budget", "512MiB")
    assert ids(server.client(), "named")[2] == 1_000_000
    assert 20e6 < server.metric("exparse_memory_in_configs_bytes") < 40e6
    small = run(
        "serve",
        "--listen",
        "127.0.0.1:0",
        "--metrics-listen",
        "127.0.0.1:0",
        "--config-dir",
        tmp_path,
        "--memory-budget",
        "48MiB",
    )
    assert "memory-budget" in small.stderr


@pytest.mark.parametrize(
    ("dtype", "keywords", "cause"),
    [
        ("float32", {"hash_buckets": 5}, "need dtype string or int64"),
        ("string", {"hash_buckets": 0}, "must be positive"),
        ("string", {"hash_buckets": 5, "vocabulary": WORDS}, "not both"),
        ("string", {"oov_buckets": 1}, "needs a vocabulary"),
        ("string", {"vocabulary": WORDS, "oov_buckets": -1}, "negative"),
        ("string", {"vocabulary": WORDS, "oov_buckets": 2**63 - 1}, "too large"),
        ("string", {"vocabulary": WORDS, "oov_first": True}, "oov_first needs oov_buckets"),
        ("string", {"vocabulary": ["a", b"a"]}, "repeated word"),
        ("string", {"vocabulary": []}, "no words"),
        ("string", {"vocabulary": "words.txt"}, "list of words in order, not a str"),
        ("string", {"vocabulary": set(WORDS)}, "list of words in order, not a set"),
        ("string", {"vocabulary": [1, 2]}, "str or bytes"),
        ("int32", {"decode": "raw", "fixed_length": 6}, "multiple of 4"),
        ("string", {"fixed_length": 6}, 'needs decode "raw"'),
    ],
)
def test_bad_options(dtype, keywords, cause):
    with pytest.raises(exparse.InvalidSpecError, match=cause):
        exparse.parse_example([], {"c": VarLenFeature(dtype, **keywords)})


def tensor(shape, dtype="DATA_TYPE_FLOAT32", count=6):
    dims = {"dim": [{"size": size} for size in shape]}
    fields = {"dtype": dtype, "tensor_shape": dims, "tensor_content": bytes(4 * count)}
    return message_class("Tensor")(**fields).SerializeToString()


@pytest.mark.parametrize(
    ("serialized", "decode", "cause"),
    [
        (
            tensor([3, 2]),
            "tensor",
            "found a tensor of float32 [3, 2], expected a serialized tensor of float32 [2, 3]",
        ),
        (tensor([2, 3], "DATA_TYPE_INT32"), "tensor", "found a tensor of int32 [2, 3], expected"),
        (tensor([2, 3], count=5), "tensor", "found bytes that are no such tensor"),
        (bytes(24), "tensor", "found bytes that are no such tensor"),
        (
            tensor([2, 3]),
            "raw",
            'are a serialized tensor of float32 [2, 3]; set decode to "tensor"',
        ),
        (tensor([6]), "raw", 'set decode to "tensor"'),
    ],
)
def test_wrong_tensor_is_described(serialized, decode, cause):
    good = tensor([2, 3]) if decode == "tensor" else bytes(24)
    fixed, steps = (
        kind([2, 3], "float32", decode=decode)
        for kind in (FixedLenFeature, FixedLenSequenceFeature)
    )
    for parse in (
        lambda: exparse.parse_example([example(t=[serialized])], {"t": fixed}),
        lambda: exparse.parse_sequence_example(
            [example({}, {"t": [[good], [serialized]]})], None, {"t": steps}
        ),
        lambda: exparse.parse_example_list(
            [ranking_list({}, [{"t": [serialized]}, {"t": [good]}])], None, {"t": fixed}
        ),
    ):
        with pytest.raises(exparse.InvalidRecordError, match=re.escape(cause)):
            parse()


@pytest.mark.parametrize("short", [[3], int])
def test_unequal_steps_name_the_option(short):
    records = [example({}, {"s": [[1, 2], short]})]
    with pytest.raises(exparse.InvalidRecordError, match="set pad_steps"):
        exparse.parse_sequence_example(records, None, {"s": FixedLenSequenceFeature([2], "int64")})
    spec = {"s": FixedLenSequenceFeature([], "int64", pad_steps=True)}
    assert exparse.parse_sequence_example(records, None, spec)[1]["s"].tolist() == [
        [[1, 2], [3 if short == [3] else 0, 0]]
    ]
    with pytest.raises(exparse.InvalidRecordError, match="allow_missing"):
        exparse.parse_sequence_example([b""], None, spec)


def test_a_compressed_vocabulary_is_read_whole_or_refused(tmp_path):
    members = [gzip.compress(f"{word}\n".encode()) for word in WORDS]
    assert ids(exparse, exparse.Config.load(save(tmp_path, b"".join(members)))) == [2, 1, 0, -1, -1]
    with pytest.raises(exparse.InvalidSpecError, match="cut short"):
        exparse.Config.load(save(tmp_path, b"".join(members)[:-3]))


def test_tf_transforms_tfrecord_gzip_form_is_read(tmp_path):
    words = [word.encode() for word in WORDS]
    config = exparse.Config.load(save(tmp_path, gzip.compress(tfrecord(words))))
    assert ids(exparse, config) == [2, 1, 0, -1, -1]


@pytest.mark.parametrize(
    "text", [b"9 a\n7 b\n", b"-1 <pad>\n9 a\n7 b\n5 c\n2 d\n", b"2 a\n9 b\n1 c\n7 d\n5 e\n"]
)
def test_counts_are_never_taken_for_parts_of_words(tmp_path, text):
    with pytest.raises(exparse.InvalidSpecError, match="store_frequency"):
        exparse.Config.load(save(tmp_path, text))


def test_a_carriage_return_inside_a_word_shifts_no_id(tmp_path):
    config = exparse.Config.load(save(tmp_path, "r\red\ndark green\nblé\n".encode()))
    assert ids(exparse, config) == [2, 1, 0, -1, -1]


def test_a_leading_unk_shifts_no_id():
    def spec(words):
        return {"c": VarLenFeature("string", vocabulary=words, oov_buckets=1, oov_first=True)}

    assert ids(exparse, spec(["[UNK]", *WORDS])) == ids(exparse, spec(WORDS)) == [3, 2, 1, 0, 0]
    with pytest.raises(exparse.InvalidSpecError, match="mask token"):
        ids(exparse, spec(["", "[UNK]", *WORDS]))


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can run a server as another user")
def test_a_server_that_does_not_own_a_file_waits_until_it_is_closed():
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).chmod(0o777)
        (configs := folder / "configs").mkdir()
        save(configs, "\n".join(WORDS).encode())
        server = Server(folder, "--config-dir", configs, user=65532).start()
        try:
            client = server.client()
            with (configs / "colours.txt").open("w", encoding="utf-8") as file:
                print("blé", file=file, flush=True)
                time.sleep(2.5)  # A closed file is loaded once it has stayed the same for a second.
                assert ids(client, "named") == [2, 1, 0, -1, -1]
                print("dark green\nred", file=file)
            eventually(lambda: ids(client, "named") == [0, 1, 2, -1, -1])
        finally:
            server.stop()
