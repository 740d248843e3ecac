"""Datasets that lack memory, or wait on a stalled file."""

import os
import resource
import signal
import subprocess
import sys

import pytest

from harness import example, numbered, process, tfrecord
from reading import write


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
        import io, time, exparse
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
