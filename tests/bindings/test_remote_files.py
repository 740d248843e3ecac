"""Datasets over HTTP, S3 and SFTP."""

import contextlib
import http.server
import os
import socket
import threading

import pytest

import exparse
from exparse import TFRecordDataset
from harness import ID, example, numbered, tfrecord
from reading import read, write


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
