"""Which files a dataset reads, and which it refuses."""

import contextlib
import http.server
import os
import resource
import signal
import socket
import subprocess
import sys
import threading

import pytest

import exparse
from exparse import TFRecordDataset
from harness import ID, example, numbered, process, ranking_list, run, tfrecord


def read(files, **options):
    batches = TFRecordDataset(files, ID, **{"batch_size": 1000} | options)
    return [i for batch in batches for i in batch["id"].tolist()]


def write(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


@pytest.mark.parametrize("scheme", ["", "file://"])
def test_what_writers_leave_behind_is_skipped_unless_it_is_spelt_out(tmp_path, scheme):
    leftovers = {"_committed_1": b"{}", "_inferred_schema.pb": b"x", "day_$folder$": b""}
    hidden = {"_temporary/0/part-0": numbered([8]), ".staging/part-0": numbered([9])}
    write(tmp_path, {"part-0": numbered([1])} | leftovers | hidden)
    for pattern in ("", "/*", "/**"):
        assert read(f"{scheme}{tmp_path}{pattern}") == [1]
    assert read(f"{scheme}{tmp_path}/_temporary/**") == [8]
    assert read(f"{scheme}{tmp_path}/_temp*/*/*") == [8]


@pytest.mark.parametrize("scheme", ["", "file://"])
def test_a_folder_with_records_below_it_too_is_refused(tmp_path, scheme):
    write(tmp_path, {"part-0": numbered([1]), "day=2/hour=3/part-0": numbered([2])})
    with pytest.raises(exparse.TFRecordError, match=r"\*\*"):
        read(f"{scheme}{tmp_path}")
    assert sorted(read(f"{scheme}{tmp_path}/**")) == [1, 2]
    assert run("show", tmp_path).returncode != 0


def test_a_folder_that_cannot_be_listed_fails_a_glob(monkeypatch):
    import fsspec

    memory = fsspec.filesystem("memory")
    for name in ("a", "b"):
        memory.pipe(f"/unlisted/{name}/part-0", numbered([1]))
    listing = type(memory).ls

    def ls(self, path, *arguments, **options):
        if path.rstrip("/").endswith("/b"):
            raise PermissionError("access denied")
        return listing(self, path, *arguments, **options)

    monkeypatch.setattr(type(memory), "ls", ls)
    with pytest.raises(exparse.Error, match="access denied"):
        read("memory://unlisted/*/part-*")


def test_a_dict_is_not_taken_for_a_list_of_files(tmp_path):
    write(tmp_path, {"a": numbered([1])})
    with pytest.raises(TypeError, match="dict"):
        read({str(tmp_path / "a"): 0.7})


@pytest.mark.parametrize(
    "record", [b"\x09" + bytes(8) + b"\x10\x01", ranking_list({"q": [1]}, [{"id": [1]}] * 2)]
)
def test_records_of_another_message_are_refused(tmp_path, record):
    write(tmp_path, {"a": tfrecord([record] * 50)})
    features = {"id": exparse.FixedLenFeature([], "int64", 0)}
    with pytest.raises((exparse.TFRecordError, exparse.InvalidRecordError)):
        list(TFRecordDataset(tmp_path, features, batch_size=10))


@pytest.mark.parametrize(
    ("start", "name"),
    [
        (b"\x28\xb5\x2f\xfd", "zstd"),
        (b"PAR1", "Parquet"),
        (bytes.fromhex("83af70d10d884a3f00000000000000004000000000000000"), "ArrayRecord"),
    ],
)
def test_other_formats_are_named(tmp_path, start, name):
    write(tmp_path, {"a": start + bytes(range(200))})
    with pytest.raises(exparse.TFRecordError, match=name):
        list(exparse.read_tfrecord(tmp_path / "a"))
    message = run("show", tmp_path / "a").stderr
    assert name in message
    assert "--bare" not in message


@pytest.fixture
def plain_http():
    """Serves 7 MiB at /data, with no range requests."""
    data = tfrecord(example(id=[i], filler=[bytes(7000)]) for i in range(1000))

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            found = self.path.startswith("/data")
            self.send_response(200 if found else 403)
            self.send_header("Content-Length", str(len(data) if found else 0))
            self.end_headers()
            return found

        def do_GET(self):
            if self.do_HEAD():
                self.wfile.write(data)

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.torch
def test_a_server_without_range_requests_is_read_whole(plain_http):
    assert read(f"{plain_http}/data") == list(range(1000))


@pytest.mark.torch
def test_a_signed_urls_signature_is_never_shown(plain_http):
    assert "SECRET" not in str(
        TFRecordDataset(f"{plain_http}/data?sig=SECRET", ID, batch_size=1).files
    )
    with pytest.raises(exparse.Error) as caught:
        read(f"{plain_http}/forbidden?X-Amz-Signature=SECRET")
    assert "forbidden" in str(caught.value)
    assert "SECRET" not in f"{caught.value} {caught.value.__cause__}"


@pytest.mark.torch
def test_a_new_dataset_sees_new_files_on_s3(monkeypatch):
    import fsspec
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        endpoint = "http://{}:{}".format(*server.get_host_and_port())
        settings = {"endpoint_url": endpoint, "key": "test", "secret": "test"}
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        monkeypatch.setitem(fsspec.config.conf, "s3", settings)
        writer = fsspec.filesystem("s3", skip_instance_cache=True)
        writer.mkdir("bucket")
        writer.pipe("bucket/train/", b"")  # A console makes this marker for a folder.
        for count in (1, 2):
            writer.pipe(f"bucket/train/part-{count}", numbered([count]))
            for pattern in ("train", "train/part-*", "**"):
                assert read(f"s3://bucket/{pattern}") == [1, 2][:count]
    finally:
        server.stop()


@pytest.fixture
def sftp():
    """The address of a read-only SFTP server over the local files."""
    import paramiko

    class Files(paramiko.SFTPServerInterface):
        def stat(self, path):
            return paramiko.SFTPAttributes.from_stat(os.stat(path), os.path.basename(path))

        def list_folder(self, path):
            return [self.stat(f"{path}/{name}") for name in os.listdir(path)]

        def open(self, path, flags, _attributes):
            handle = paramiko.SFTPHandle(flags)
            handle.readfile = open(path, "rb")  # noqa: SIM115
            return handle

    class Login(paramiko.ServerInterface):
        def check_auth_password(self, *_):
            return paramiko.AUTH_SUCCESSFUL

        def check_channel_request(self, *_):
            return paramiko.OPEN_SUCCEEDED

    key, transports = paramiko.ECDSAKey.generate(), []

    def serve(listener):
        with contextlib.suppress(OSError):
            while True:
                transports.append(transport := paramiko.Transport(listener.accept()[0]))
                transport.add_server_key(key)
                transport.set_subsystem_handler("sftp", paramiko.SFTPServer, Files)
                transport.start_server(threading.Event(), Login())

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, args=[listener], daemon=True).start()
        yield f"sftp://test:test@127.0.0.1:{listener.getsockname()[1]}"
        listener.shutdown(socket.SHUT_RDWR)
    for transport in transports:
        transport.close()


@pytest.mark.torch
def test_several_threads_read_over_sftp(sftp, tmp_path):
    for i in range(8):
        records = (example(id=[100 * i + n], filler=[bytes(20_000)]) for n in range(100))
        write(tmp_path, {str(i): tfrecord(records)})
    seen = read(f"{sftp}{tmp_path}", threads=4, shuffle_buffer=100, even_shards=True)
    assert sorted(seen) == list(range(800))


def in_address_space(folder, program, spare_mib):
    """Runs a program that may map only this much more than it has at its start."""
    prologue = (
        "import exparse, resource, numpy\n"
        "ID = {'id': exparse.FixedLenFeature([], 'int64')}\n"
        "exparse.parse_example([], ID)\n"
        "used = int(open('/proc/self/statm').read().split()[0]) * resource.getpagesize()\n"
        f"resource.setrlimit({resource.RLIMIT_AS}, (used + ({spare_mib} << 20),) * 2)\n"
    )
    return subprocess.run(
        [sys.executable, "-c", prologue + program], cwd=folder, capture_output=True, text=True
    )


@pytest.mark.parametrize(
    "options", ["shuffle_buffer=10**6, threads=1", "shuffle_buffer=10**6, threads=500"]
)
def test_a_lack_of_memory_is_an_exception(tmp_path, options):
    write(tmp_path, {"a": tfrecord([example(id=[1], filler=[bytes(4000)])] * 100)})
    program = f"list(exparse.TFRecordDataset(['a'] * 2000, ID, batch_size=10, {options}))"
    done = in_address_space(tmp_path, program, 200)
    assert done.returncode == 1, done.stderr
    assert "UnavailableError" in done.stderr.splitlines()[-1]


def test_a_batch_of_many_small_files_takes_little_address_space(tmp_path):
    write(tmp_path, {"a": numbered([1])})
    program = "[b] = exparse.TFRecordDataset(['a'] * 8192, ID, batch_size=8192, threads=1)"
    done = in_address_space(tmp_path, program, 400)
    assert done.returncode == 0, done.stderr


def test_ctrl_c_does_not_wait_for_a_stalled_file_while_records_are_counted():
    program = """if True:
        import io, signal, time, exparse
        signal.signal(signal.SIGINT, signal.default_int_handler)
        class Stalled(io.BytesIO):
            def readinto(self, *_):
                print("stalled", flush=True)
                time.sleep(600)
            read = readinto
        ID = {"id": exparse.FixedLenFeature([], "int64")}
        exparse.TFRecordDataset(Stalled(bytes(99)), ID, batch_size=1, even_shards=True)
    """
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with process(sys.executable, "-c", program, **pipes) as running:
        assert running.stdout.readline() == "stalled\n"
        os.kill(running.pid, signal.SIGINT)
        assert "KeyboardInterrupt" in running.communicate(timeout=30)[1]
