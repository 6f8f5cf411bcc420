"""Locks and kills, on a local folder and on S3."""

import contextlib
import json
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from probid_ray import locks, outputs, storage
from probid_ray.errors import InputError, StorageError

WRITER = """
import sys
from probid_ray import outputs, storage

with outputs.claim(out := sys.argv[1], {}):
    storage.write_bytes(f"{out}/state", b"old")
    with storage.writing(f"{out}/state") as stream:
        stream.write(bytes(12 << 20))  # more than one part of an upload
        print("writing", flush=True)
        input()
"""


@pytest.fixture(params=["folder", "s3"])
def out(request, tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "PULSE_SECONDS", 0.1)
    return request.getfixturevalue("s3") if request.param == "s3" else str(tmp_path / "out")


@contextlib.contextmanager
def another_job_writing(out):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", WRITER, out], text=True, **pipes) as job:
        assert job.stdout.readline() == "writing\n", job.stderr.read()
        yield job


def everything_in(out):
    return sorted(storage.everything_under(out))


def test_a_live_job_keeps_its_folder_and_a_killed_one_leaves_its_last_state(out, monkeypatch):
    monkeypatch.setattr(locks, "SILENCE_SECONDS", 3600)  # a dead process of this machine is not waited for
    with another_job_writing(out) as job:
        with pytest.raises(InputError, match=f"Another job is writing.*process {job.pid}"), outputs.claim(out, {}):
            pass
        job.kill()
    assert storage.read_bytes(f"{out}/state") == b"old"
    with outputs.claim(out, {}):
        pass
    assert everything_in(out) == ["request.json", "state"]


def test_a_job_that_was_taken_for_dead_cannot_write_over_its_successor(out, monkeypatch):
    monkeypatch.setattr(locks, "SILENCE_SECONDS", 0)
    with another_job_writing(out) as job:
        with outputs.claim(out, {}):
            storage.write_bytes(f"{out}/state", b"new")
        assert "has lost its lock" in job.communicate("\n")[1]
    assert storage.read_bytes(f"{out}/state") == b"new"
    assert everything_in(out) == ["request.json", "state"]


def test_the_lock_of_a_lost_machine_is_taken_over_after_its_silence(out, monkeypatch, caplog):
    monkeypatch.setattr(locks, "SILENCE_SECONDS", 1.5)
    storage.write_bytes(f"{out}/.lock-{'0' * 32}", json.dumps({"host": "lost", "pid": 1}).encode())
    started = time.monotonic()
    with outputs.claim(out, {}):
        assert time.monotonic() - started >= 1.5
    assert "process 1 on lost, which is silent" in caplog.text
    assert everything_in(out) == ["request.json"]


def test_a_worker_that_outlives_its_job_can_neither_write_nor_remove(out):
    with outputs.claim(out, {}):
        tickets = storage.tickets()
    with storage.writing_under(tickets):
        with pytest.raises(StorageError, match="lost its lock"):
            storage.write_bytes(f"{out}/inner/checkpoint", b"stale")
        with pytest.raises(StorageError, match="lost its lock"):
            storage.remove(f"{out}/request.json")
        storage.write_bytes(f"{out}-beside/file", b"")
    assert everything_in(out) == ["request.json"]


def test_of_jobs_that_start_together_only_one_holds_the_lock_at_a_time(out):
    together, inside, seen = threading.Barrier(4), [], []

    def job(number):
        together.wait()
        with contextlib.suppress(InputError), locks.lock(*storage.locate(out), out):
            inside.append(number)
            time.sleep(0.05)
            seen.append(len(inside))
            inside.remove(number)

    with ThreadPoolExecutor(4) as pool:
        for _ in range(3):
            list(pool.map(job, range(4)))
    assert len(seen) >= 3
    assert set(seen) == {1}


def test_claims_nest_and_bad_input_in_a_new_folder_leaves_nothing(out):
    with outputs.claim(out, {}):
        with outputs.claim(f"{out}/", {}), outputs.claim(f"{out}/inner part", {}):
            pass
        with pytest.raises(InputError, match="bad"), outputs.claim(f"{out}/other", {}):
            raise InputError("bad")
        storage.write_bytes(f"{out}/100% ünï.csv", b"")
        assert storage.files_under(out) == ["100% ünï.csv", "inner part/request.json", "request.json"]


def test_a_wrong_key_and_a_missing_bucket_are_named(s3, monkeypatch):
    with pytest.raises(InputError, match="s3://absent/run cannot be written"), outputs.claim("s3://absent/run", {}):
        pass
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "mistyped")
    command = [sys.executable, "-m", "probid_ray", "evaluate", "lp", "--data", s3, "--out", f"{s3}/out"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (4, 1)
    assert f"{s3}/dataset.json cannot be reached" in done.stderr
