import os
import time

import pytest

import exparse
from harness import ID, SERVICE, Response, eventually, example, field, request, run


def with_default(value):
    return {"id": exparse.FixedLenFeature([], "int64", value)}


def default_of(client, name):
    try:
        return client.parse_example([b""], name)["id"][0]
    except exparse.UnknownConfigError:
        return None


def test_id_is_the_same_on_every_replica_and_in_the_cli(serve, tmp_path):
    config = exparse.Config(ID)
    config.save(tmp_path / "c.pbtxt")
    first, second = serve().client(), serve().client()
    assert first.register_config(config) == second.parse_example([example(id=[1])], ID).config_id
    assert config.id in run("check", tmp_path / "c.pbtxt").stdout
    assert first.get_config(config.id).message.features[0].name == "id"
    assert first.list_configs() == [(config.id[:12], None, "example", 1)]


def test_cache_evicts_the_least_recently_used_and_clients_resend(serve):
    server = serve("--cache-bytes", "64KiB")
    client = server.client()
    ids = []
    for value in range(40):
        ids.append(client.parse_example([b""], with_default(value)).config_id)
        assert default_of(client, ids[0]) == 0
    assert default_of(client, ids[1]) is None
    assert server.metric("exparse_examples_total", config=ids[1][:12]) is None
    assert server.metric("exparse_config_cache_bytes") <= 64 << 10
    assert client.parse_example([b""], with_default(1))["id"][0] == 1


def test_client_sends_just_the_id_after_the_first_call(serve):
    server = serve()
    client, features = server.client(), {"x" * 5000: exparse.VarLenFeature("int64")}
    for _ in range(10):
        client.parse_example([b""], features)
    assert 5000 < server.metric("exparse_received_bytes_total") < 7000


def test_listing_has_pages(serve):
    client = serve().client()
    ids = {client.register_config(with_default(value)) for value in range(1010)}
    assert sorted(config.id for config in client.list_configs()) == sorted(i[:12] for i in ids)


def test_broken_file_fails_start_up_with_its_line(tmp_path):
    (tmp_path / "a.json").write_text('{"features": [\n\n{"name": "x", "dtype": "int"}]}')
    done = run(
        "serve",
        "--config-dir",
        tmp_path,
        "--listen",
        "127.0.0.1:0",
        "--metrics-listen",
        "127.0.0.1:0",
        timeout=30,
    )
    assert done.returncode == 1
    assert 'a.json:3: feature "x": unsupported dtype' in done.stderr


def test_reload_follows_edits_and_keeps_the_last_good_version(serve, tmp_path):
    path = tmp_path / "ranker.json"
    exparse.Config(with_default(1)).save(path)
    (tmp_path / "README.md").write_text("not a config")
    server = serve("--config-dir", tmp_path)
    client = server.client()
    assert default_of(client, "ranker") == 1

    path.write_text("{")
    eventually(lambda: server.metric("exparse_broken_config_files") == 1)
    assert default_of(client, "ranker") == 1
    assert "ranker.json:1" in server.events("config_reload_failed")[0]["cause"]
    assert server.metric("exparse_config_reloads_total", result="failed") >= 1

    exparse.Config(with_default(2)).save(path)
    eventually(lambda: server.metric("exparse_broken_config_files") == 0)
    assert default_of(client, "ranker") == 2
    assert server.metric("exparse_feature_missing_total", config="ranker", feature="id") == 3

    path.unlink()
    eventually(lambda: default_of(client, "ranker") is None)


@pytest.mark.parametrize("stays_open", [False, True])
def test_file_is_loaded_only_once_it_has_stopped_changing(serve, tmp_path, stays_open):
    path = tmp_path / "ranker.pbtxt"
    lines = [f'features {{ name: "f{i}" dtype: "int64" var_len {{}} }}\n' for i in range(8)]
    path.write_text(lines[0] + lines[1])
    server = serve("--config-dir", tmp_path)
    if stays_open:
        with path.open("w") as file:
            print(lines[0], file=file, flush=True)
            time.sleep(2)
            file.writelines(lines[1:])
    else:
        for count in range(1, len(lines) + 1):
            path.write_text("".join(lines[:count]))
            time.sleep(0.2)
    eventually(lambda: server.client().list_configs()[0].feature_count == len(lines))
    assert server.metric("exparse_config_reloads_total") == 1


def test_file_that_is_being_written_at_start_up_waits_for_its_writer(serve, tmp_path):
    with open(tmp_path / "c.pbtxt", "w") as file:
        print('features { name: "a" dtype: "int64" }', file=file, flush=True)
        server = serve("--config-dir", tmp_path)
        assert [event["name"] for event in server.events("config_load_delayed")] == ["c"]
        assert server.client().list_configs() == []
        print('features { name: "b" dtype: "int64" }', file=file)
    assert eventually(server.client().list_configs)[0].feature_count == 2


def test_binary_file_counts_only_if_it_is_a_schema(serve, tmp_path):
    schema = field(1, field(1, b"id") + b"\x30\x02")
    for name, content in {"tfx.pb": schema, "both.pb": schema, "model.pb": b"\x08\x01"}.items():
        (tmp_path / name).write_bytes(content)
    exparse.Config(ID | {"more": ID["id"]}).save(tmp_path / "both.json")
    server = serve("--config-dir", tmp_path)
    listed = {config.name: config.feature_count for config in server.client().list_configs()}
    assert listed == {"tfx": 1, "both": 2}
    assert "model.pb" in server.events("file_ignored")[0]["cause"]
    (tmp_path / "tfx.pb").write_bytes(schema[:-1])
    eventually(lambda: server.metric("exparse_broken_config_files") == 1)


def test_pipe_in_the_folder_is_a_broken_file(serve, tmp_path):
    server = serve("--config-dir", tmp_path)
    os.mkfifo(tmp_path / "pipe.json")
    eventually(lambda: server.metric("exparse_broken_config_files") == 1)
    assert (
        "not a regular file"
        in eventually(lambda: server.events("config_reload_failed"))[0]["cause"]
    )


def test_registered_id_works_on_a_replica_that_lacks_it(serve):
    config_id = serve().client().register_config(with_default(81))
    assert default_of(serve().client(), config_id) == 81


def test_configmap_symlink_swap_under_load(serve, tmp_path):
    def publish(value):
        (tmp_path / f"..v{value}").mkdir()
        exparse.Config(with_default(value)).save(tmp_path / f"..v{value}/ranker.json")
        (tmp_path / "..new").symlink_to(f"..v{value}")
        (tmp_path / "..new").rename(tmp_path / "..data")

    publish(1)
    (tmp_path / "ranker.json").symlink_to("..data/ranker.json")
    client = serve("--config-dir", tmp_path).client()
    seen = {}
    for result in client.stream(iter(lambda: [b""] * 5000, None), "ranker"):
        if not seen:
            publish(2)
        # Each batch is wholly of the version that its response names.
        assert set(result["id"]) == {seen.setdefault(result.config_id, result["id"][0])}
        if len(seen) == 2:
            break
    assert list(seen.values()) == [1, 2]


def test_operator_can_turn_off_client_configs_and_use_a_schema(serve, tmp_path):
    (tmp_path / "tfx.pbtxt").write_text('feature { name: "id" type: INT }')
    client = serve("--config-dir", tmp_path, env={"EXPARSE_CLIENT_CONFIGS": "false"}).client()
    result = client.parse_example([example(id=[4])], "tfx")
    assert client.parse_example([example(id=[4])], result.config_id)["id"].values.tolist() == [4]
    assert len(list(client.stream([[b""]], client.get_config("tfx")))) == 1  # Its own, sent back.
    for attempt in (lambda: client.parse_example([], ID), lambda: client.register_config(ID)):
        with pytest.raises(exparse.InvalidSpecError, match="no configs from clients"):
            attempt()
    with pytest.raises(exparse.InvalidSpecError, match="of kind example"):
        client.parse_sequence_example([], "tfx")


def test_repeated_inline_config_is_known_by_its_bytes(serve):
    server = serve()
    bodies = [request({name: exparse.VarLenFeature("int64")}, [b""]) for name in "ab"]
    with server.channel() as channel:
        parse = channel.unary_unary(SERVICE + "Parse", response_deserializer=Response.FromString)
        held = []
        for _ in range(4):
            assert [parse(body).outputs[0].feature for body in bodies] == ["a", "b"]
            held.append(server.metric("exparse_memory_in_configs_bytes"))
    assert held[0] < held[1] == held[3]
    assert server.metric("exparse_config_cache_hits_total") == 6
