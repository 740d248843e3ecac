"""Named configs while their files change: pinned versions, shared IDs and several folders."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import exparse
from harness import ID, eventually, example, run

RECORDS = [example(word=[b"a"]), example(word=[b"b"])]


def publish(folder, words, name="ranker"):
    """Replaces a config's vocabulary, and returns the ID of that version."""
    (folder / ".draft").write_text("\n".join(words))
    (folder / ".draft").rename(folder / f"{name}.txt")
    path = folder / f"{name}.pbtxt"
    if not path.exists():
        feature = f'name: "word" dtype: "string" vocabulary_file: "{name}.txt" oov_buckets: 1'
        path.write_text(f"features {{ {feature} }}")
    return exparse.parse_example(RECORDS, exparse.Config.load(path)).config_id


def ids(client, config):
    return client.parse_example(RECORDS, config)["word"].tolist()


def wait_for(server, version, name="ranker"):
    eventually(lambda: server.metric("exparse_config_info", config=name, id=version))


@pytest.mark.both_transports
def test_two_models_keep_their_own_ids_while_a_vocabulary_rolls_forward_and_back(serve, tmp_path):
    old = publish(tmp_path, "ab")
    server, done = serve("--config-dir", tmp_path), threading.Event()

    def model(version):
        answers = []
        with server.client() as client:
            while not done.is_set():
                answers.append(tuple(ids(client, f"ranker@{version[:12]}")))
                streamed = client.stream([RECORDS] * 3, f"ranker@{version}")
                answers += (tuple(result["word"].tolist()) for result in streamed)
        return answers

    with ThreadPoolExecutor(2) as pool:
        try:
            old_model = pool.submit(model, old)
            wait_for(server, new := publish(tmp_path, "ba"))
            new_model = pool.submit(model, new)
            for words, by_name in (("ab", [0, 1]), ("ba", [1, 0]), ("ab", [0, 1])):
                wait_for(server, publish(tmp_path, words))
                assert ids(server.client(), "ranker") == by_name
        finally:
            done.set()
    assert (set(old_model.result()), set(new_model.result())) == ({(0, 1)}, {(1, 0)})
    calls = len(old_model.result()) + len(new_model.result()) + 3
    assert server.metric("exparse_batches_total", config="ranker", code="OK") == calls
    assert server.metric("exparse_batches_total") == calls
    assert server.metric("exparse_replaced_config_idle_seconds", id=new) is not None
    assert ids(server.client(), new) == [1, 0]


def test_a_version_that_a_replica_never_had_is_a_clear_error(serve, tmp_path):
    old = publish(tmp_path, "ab")
    new = publish(tmp_path, "ba")
    other = publish(tmp_path, "abc", "other")
    server = serve("--config-dir", tmp_path)
    for version in (old, other):
        with pytest.raises(exparse.UnknownConfigError, match=new[:12]):
            ids(server.client(), f"ranker@{version}")
    with pytest.raises(exparse.Error, match="12"):
        ids(server.client(), f"ranker@{new[:11]}")
    assert ids(server.client(), f"ranker@{new.upper()}") == [1, 0]
    assert server.metric("exparse_batches_total", config="ranker", code="NOT_FOUND") >= 2


def test_deleting_a_file_drops_its_replaced_versions(serve, tmp_path):
    old = publish(tmp_path, "ab")
    server = serve("--config-dir", tmp_path)
    wait_for(server, publish(tmp_path, "ba"))
    (tmp_path / "ranker.pbtxt").unlink()
    eventually(lambda: not server.metric("exparse_config_info"))
    with pytest.raises(exparse.UnknownConfigError):
        ids(server.client(), f"ranker@{old}")


def test_a_bare_id_that_two_names_share_is_credited_to_neither(serve, tmp_path):
    version = publish(tmp_path, "ab", "first")
    server = serve("--config-dir", tmp_path)
    client = server.client()
    ids(client, version)
    assert publish(tmp_path, "ab", "second") == version
    wait_for(server, version, "second")
    for config, calls in (("first", 1), (f"second@{version}", 3), (version, 4)):
        for _ in range(calls):
            ids(client, config)
    labels = ("first", "second", version[:12])
    assert [server.metric("exparse_batches_total", config=name) for name in labels] == [2, 3, 4]
    assert server.events("configs_share_an_id")
    for path in tmp_path.glob("*.pbtxt"):
        path.unlink()
    eventually(lambda: not server.metric("exparse_config_info"))
    with pytest.raises(exparse.UnknownConfigError):
        ids(server.client(caller="pinned"), version)
    assert eventually(lambda: server.events("unknown_id"))[0]["caller"] == "pinned"
    assert version not in str(server.events("unknown_id"))


def test_the_sidecars_budget_reloads_a_million_words_and_keeps_a_version_in_use(serve, tmp_path):
    words = [f"w{i}" for i in range(999_998)]
    first = publish(tmp_path, ["a", "b", *words])
    server = serve("--config-dir", tmp_path, "--memory-budget", "256MiB")
    for shift in range(1, 6):
        assert ids(server.client(), f"ranker@{first}") == [0, 1]
        wait_for(server, publish(tmp_path, [*words[:shift], "a", "b", *words[shift:]]))
        assert ids(server.client(), "ranker") == [shift, shift + 1]
    assert first not in {line["id"] for line in server.events("version_dropped")} != set()


def test_several_folders_count_as_one(serve, tmp_path):
    folders = [tmp_path / "small", tmp_path / "large"]
    for folder in folders:
        folder.mkdir()
        publish(folder, "ab", folder.name)
    flags = [part for folder in folders for part in ("--config-dir", folder)]
    server = serve(*flags)
    wait_for(server, publish(folders[1], "ba", "large"), "large")
    assert [ids(server.client(), name) for name in ("small", "large")] == [[0, 1], [1, 0]]

    publish(folders[1], "ba", "small")
    refused = run("serve", "--listen", f"unix:{tmp_path}/s", *flags, timeout=20)
    assert refused.returncode != 0
    assert all(f"{folder}/small.pbtxt" in refused.stderr for folder in folders)


def test_a_server_may_start_without_a_broken_config(serve, tmp_path):
    exparse.Config(ID).save(tmp_path / "good.json")
    (tmp_path / "bad.json").write_text("{")
    server = serve("--config-dir", tmp_path, "--skip-broken-configs")
    client = server.client()
    assert client.parse_example([example(id=[1])], "good")["id"] == 1
    assert "bad.json" in str(server.events("config_reload_failed"))
    with pytest.raises(exparse.UnknownConfigError):
        client.parse_example([], "bad")
    exparse.Config(ID).save(tmp_path / "bad.json")
    eventually(lambda: server.metric("exparse_config_info", config="bad"))


def test_a_folder_that_is_missing_leaves_the_other_working(serve, tmp_path):
    (small := tmp_path / "small").mkdir()
    large = tmp_path / "large"
    server = serve("--config-dir", small, "--config-dir", f"{large}/", "--skip-broken-configs")
    large.mkdir()
    wait_for(server, publish(large, "ab", "large"), "large")
    large.rename(tmp_path / "unmounted")
    for words in ("ab", "ba"):
        wait_for(server, publish(small, words))
    assert ids(server.client(), "large") == [0, 1]
    assert server.metric("exparse_broken_config_files") == 1


def test_a_file_cannot_pass_for_a_pinned_version(serve, tmp_path):
    pinned = f"ranker@{publish(tmp_path, 'ab')[:12]}"
    publish(tmp_path, "ba", pinned)
    server = serve("--config-dir", tmp_path, "--skip-broken-configs")
    assert ids(server.client(), pinned) == [0, 1]
