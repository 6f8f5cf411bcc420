import pytest

from probid_ray import storage
from probid_ray.data.dataset import Dataset
from probid_ray.errors import InputError


def test_a_failed_write_keeps_the_old_file_and_leaves_no_draft(tmp_path):
    storage.write_bytes(file := str(tmp_path / "file"), b"old")
    with pytest.raises(OSError, match="full"), storage.writing(file) as stream:
        stream.write(b"new")
        raise OSError("the disk is full")
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("file", b"old")]


def test_a_folder_is_resumed_only_with_the_same_settings(tmp_path):
    for _ in range(2):
        with storage.claim(str(tmp_path), {"seed": 0, "budgets": (1, 2)}):
            pass
    with (
        pytest.raises(InputError, match=r"other settings \(seed\)"),
        storage.claim(str(tmp_path), {"seed": 1, "budgets": (1, 2)}),
    ):
        pass


def test_a_folder_with_the_users_files_is_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="already holds other files"), storage.claim(str(tmp_path), {}):
        pass
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_bad_input_never_removes_earlier_work(tmp_path):
    with storage.claim(str(tmp_path), {}):
        (tmp_path / "checkpoint").write_text("hours")
    with pytest.raises(InputError), storage.claim(str(tmp_path), {}):
        raise InputError("too many workers")
    assert (tmp_path / "checkpoint").exists()


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "dataset.json").write_text('{"format": 2}')
    with pytest.raises(InputError, match="newer release"):
        Dataset(str(tmp_path))


def test_a_uris_options_stay_at_its_end():
    assert storage.join("s3://bucket/run?region=x", "steps") == "s3://bucket/run/steps?region=x"
