"""The fast path for plain CSV, against Python's own floats and against the general parser."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from probid_ray.data.logs import frames, plain
from probid_ray.data.logs.table import Column, read_table
from probid_ray.errors import InputError
from tests.data.logs import assert_same_data, log_of
from tests.helpers import ingested


def test_numbers_are_rounded_to_the_last_bit_as_python_rounds_them():
    random = np.random.default_rng(0)
    values = (random.normal(size=30_000) * 10.0 ** random.integers(-40, 14, 30_000)).tolist()
    digits, places = random.integers(10**18, size=30_000).tolist(), random.integers(0, 60, 30_000).tolist()
    texts = [*map(repr, values), *(f"{x}E-{k}" for x, k in zip(digits, places, strict=True))]
    texts += ["9007199254740993", "9007199254740995", "4503599627370496.5", "1.5e+1", "0", "-0.0", "007", "5."]  # ties
    found = plain.scan("".join(f"{text}\n" for text in texts).encode(), ",", 1, {0}, ())
    assert found[0].tobytes() == np.array(list(map(float, texts))).tobytes()


@pytest.mark.parametrize("cell", ["", "-", ".", "1e", "1e5", "1e-400", "1.2.3", " 1", "nan", '"1"', "1,2", "9" * 20])
def test_it_gives_up_at_anything_else(cell):
    assert plain.scan(f"a,1\r\nb,{cell}\n".encode(), ",", 2, {1}, {0}) is None


def test_it_gives_up_at_more_labels_than_it_has_room_for():
    def scan(count):
        return plain.scan("".join(f"{k}\n" for k in range(count)).encode(), ",", 1, (), {0})

    assert scan(1 << 15)[0].to_pylist() == list(map(str, range(1 << 15)))
    assert scan((1 << 15) + 1) is None


CELL = st.sampled_from(["1", "0.25", "-3e-2", "9007199254740993", "17"]) | st.text('1.-e a"\r,', max_size=3)


@settings(max_examples=60)
@given(st.lists(st.tuples(CELL, CELL, CELL, CELL), max_size=2), st.sampled_from(["\n", "\r\n"]))
def test_it_changes_no_result_and_no_message(tmp_path_factory, rows, newline):
    file = tmp_path_factory.mktemp("plain") / "t.csv"
    file.write_bytes("".join(",".join(row) + newline for row in ["abcd", "1234", *rows]).encode())
    outcomes = []
    for size in (0, np.inf):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(frames, "_LARGE_BYTES", size)
            try:
                table = read_table([str(file)], {"a": Column("label"), "b": Column("id"), "d": Column("number")})
                outcomes.append([values.tolist() for values in (table.line, *table.columns.values())])
            except InputError as error:
                outcomes.append(str(error))
    assert outcomes[0] == outcomes[1]


@pytest.mark.parametrize("kind", ["impressions", "steps"])
def test_a_plain_log_needs_no_other_parser(kind, raw_market, tmp_path, monkeypatch):
    monkeypatch.setattr(frames, "_LARGE_BYTES", np.inf)
    general = ingested(tmp_path / "general", log_of(kind, raw_market))
    monkeypatch.setattr(frames, "_LARGE_BYTES", 0)
    monkeypatch.setattr(frames, "_from_text", None)
    fast = ingested(tmp_path / "fast", log_of(kind, raw_market))
    assert fast.manifest.fingerprint == general.manifest.fingerprint
    assert_same_data(fast, general)
