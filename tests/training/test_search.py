from pathlib import Path

import numpy as np
import pytest

from probid_ray.errors import InputError
from probid_ray.rlbp.search import BanditSpace
from probid_ray.training.loop import train
from probid_ray.training.search import BidderSearch
from probid_ray.training.space import Space
from tests.helpers import TINY

SPACES = Path(__file__).parents[2] / "tune_spaces"


@pytest.mark.parametrize("file", sorted(SPACES.iterdir()), ids=lambda file: file.name)
def test_every_shipped_space_is_valid_and_holds_its_methods_defaults(file):
    space = (BanditSpace if file.stem == "rlbp" else Space).read(str(file))
    assert space.method == file.stem
    assert space.starting_point()


def test_pro_bids_space_holds_the_papers_eight_symbols():
    text = (SPACES / "pro-bid.yaml").read_text()
    assert len(Space.read(str(SPACES / "pro-bid.yaml")).parameters) == 8
    assert all(f"# {symbol}, Eq." in text for symbol in "κωγτKαβη")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("temprature: {low: 1, high: 2}", "temprature: Extra inputs"),
        ("temperature: {low: 0, high: 2}", "greater than 0"),
        ("temperature: {low: 2, high: 1}", "a low that is below high"),
        ("temperature: {lo: 1, high: 2}", "lo: Extra inputs"),
        ("regret_weight: {low: 0, high: 2, log: true}", "a low above 0"),
        ("predictor: {choices: [held, hold]}", "predictor: Input should be"),
        ("validations: {choices: [1, 2]}", "cannot be searched"),
    ],
)
def test_a_wrong_space_is_refused(line, cause, tmp_path):
    (tmp_path / "space.yaml").write_text(f"method: pro-bid\nparameters:\n  {line}\n")
    with pytest.raises(InputError, match=f"space.yaml: .*{cause}"):
        Space.read(str(tmp_path / "space.yaml"))


def test_loaded_data_trains_the_same_run_without_reading_a_file(market, tmp_path, monkeypatch):
    space = Space(method="pro-bid-replay", fixed=TINY, parameters={"rollouts": {"choices": [1]}})
    search = BidderSearch.of(space, market, None, 0, 1, str(tmp_path))
    plain, loaded = train(search.base, str(tmp_path / "plain")), search.loaded()
    monkeypatch.setattr("probid_ray.data.dataset.part_file", None)
    assert train(loaded.base, str(tmp_path / "loaded")).manifest == plain.manifest
    assert np.isfinite(plain.manifest.chosen.merit)
