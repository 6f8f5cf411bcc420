import subprocess
import sys

import pytest

from probid_ray import outputs, storage
from probid_ray.data.dataset import Dataset
from probid_ray.errors import InputError, StorageError

ON_A_SMALL_DISK = """
import contextlib, os, sys
from probid_ray import outputs, storage
from probid_ray.data.dataset import Dataset
from probid_ray.errors import StorageError
from probid_ray.training.checkpoint import history_of
from probid_ray.training.loop import Trainer, train
from tests.helpers import tiny_task

disk, data, elsewhere = sys.argv[1:]
task, out = tiny_task("dt", Dataset(data)), f"{disk}/run"
with contextlib.suppress(StorageError), outputs.claim(out, task.request):
    run = Trainer(task, out).train()
    next(run)
    with open(f"{disk}/filler", "wb") as filler:
        filler.write(bytes(os.statvfs(disk).f_bavail * os.statvfs(disk).f_frsize - 30_000))  # curves fit, weights not
    list(run)
try:
    train(task, out)
except StorageError as error:
    print(error)
print([one.step for one in history_of(out)], [name for name in os.listdir(out) if name.startswith(".")])
os.remove(f"{disk}/filler")
print(len({storage.read_bytes(f"{train(task, to).location}/weights.safetensors") for to in (out, elsewhere)}))
"""


def test_a_failed_write_keeps_the_old_file_and_leaves_no_draft(tmp_path):
    storage.write_bytes(file := str(tmp_path / "file"), b"old")
    with pytest.raises(StorageError, match="file cannot be written: no route"), storage.writing(file) as stream:
        stream.write(b"new")
        raise OSError("no route to the store")
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("file", b"old")]


def test_a_full_disk_keeps_the_last_checkpoint_and_the_run_then_ends_as_an_unbroken_one(market, tmp_path, pytestconfig):
    (disk := tmp_path / "disk").mkdir()
    mounted = ["unshare", "--map-root-user", "--mount", "sh", "-c", 'mount -t tmpfs -o size=8m none "$0" && "$@"', disk]
    if sys.platform != "linux" or subprocess.run([*mounted, "true"]).returncode:
        pytest.skip("it needs mount namespaces")
    script = [sys.executable, "-c", ON_A_SMALL_DISK, disk, market.location, tmp_path / "unbroken"]
    told = subprocess.check_output([*mounted, *script], cwd=pytestconfig.rootpath, text=True).splitlines()
    assert "checkpoint.safetensors cannot be written: the disk is full. Free some space" in told[0]
    assert told[1:] == ["[3] []", "1"]


def test_nothing_is_written_to_a_submitted_jobs_temporary_folder(tmp_path, monkeypatch):
    (unpacked := tmp_path / "runtime_resources/working_dir_files/_ray_pkg_1").mkdir(parents=True)
    monkeypatch.chdir(unpacked)
    with pytest.raises(InputError, match="temporary folder"):
        outputs.check("out", {})
    with pytest.raises(InputError, match="temporary folder"):
        storage.write_bytes("gains.csv", b"")
    assert not list(unpacked.iterdir())


def test_keys_in_a_uri_are_refused_without_being_shown():
    with pytest.raises(InputError, match="Keys in a URI") as raised:
        storage.absolute("s3://name:hunter2@bucket/run")
    assert "hunter2" not in str(raised.value)


def test_a_folder_is_resumed_only_with_the_same_settings(tmp_path):
    for _ in range(2):
        with outputs.claim(str(tmp_path), {"seed": 0, "budgets": (1, 2)}):
            pass
    with (
        pytest.raises(InputError, match=r"other settings \(seed\)"),
        outputs.claim(str(tmp_path), {"seed": 1, "budgets": (1, 2)}),
    ):
        pass


def test_a_folder_with_the_users_files_is_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="already holds other files"), outputs.claim(str(tmp_path), {}):
        pass
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_bad_input_never_removes_earlier_work(tmp_path):
    with outputs.claim(str(tmp_path), {}):
        (tmp_path / "checkpoint").write_text("hours")
    with pytest.raises(InputError), outputs.claim(str(tmp_path), {}):
        raise InputError("too many workers")
    assert (tmp_path / "checkpoint").exists()


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "dataset.json").write_text('{"format": 2}')
    with pytest.raises(InputError, match="newer release"):
        Dataset(str(tmp_path))


def test_a_uris_options_stay_at_its_end():
    assert storage.join("s3://bucket/run?region=x", "steps") == "s3://bucket/run/steps?region=x"
