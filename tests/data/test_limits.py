"""The sizes that logs may have, the limits beyond them, and degenerate logs."""

import gzip
import pickle
import tracemalloc
import zipfile

import numpy as np
import polars as pl
import pytest

from probid_ray.data.logs import census, files, sources, spill
from probid_ray.data.logs.ingest import ingest, open_logs
from probid_ray.errors import InputError
from probid_ray.evaluation.episodes import Protocol
from probid_ray.evaluation.evaluate import Evaluation
from probid_ray.report import page
from probid_ray.training.loop import train
from probid_ray.training.task import read_yaml
from tests.data.logs import log_of, random_impressions
from tests.helpers import all_episodes, campaigns, ingested, play, step_table, tiny_task


@pytest.fixture(autouse=True)
def _brief_tuning(monkeypatch):
    monkeypatch.setattr("probid_ray.evaluation.baselines._EPISODES", 8)


def scores(bidders, dataset, out):
    results = Evaluation.prepare(bidders, dataset, Protocol(budgets=(1.0,), seeds=2)).run(str(out))
    return [row.score for row in results.summary]


@pytest.mark.parametrize(("steps", "advertisers"), [(24, 1), (96, 3)])
def test_other_numbers_of_steps_and_advertisers_train_and_score(steps, advertisers, tmp_path):
    dataset = ingested(tmp_path, random_impressions(np.random.default_rng(0), 9000, 3, advertisers, steps))
    assert (dataset.manifest.steps, dataset.manifest.advertisers) == (steps, advertisers)
    run = train(tiny_task("pro-bid-replay", dataset), str(tmp_path / "run"))
    assert min(scores([run.location, "oracle"], dataset, tmp_path / "out")) > 0


def test_ten_thousand_advertisers_in_shuffled_rows(tmp_path):
    table = step_table(1, 10_000, 4)
    episodes = all_episodes(ingested(tmp_path, table.sample(fraction=1, shuffle=True, seed=0)))
    np.testing.assert_array_equal(episodes.campaigns.advertiser.astype(int), np.arange(10_000))
    np.testing.assert_array_equal(episodes.cost.ravel(), table["cost"])


def test_ten_times_the_rows_take_no_more_memory(tmp_path, monkeypatch):
    """With pieces and parts scaled down. Every campaign is in every piece, which is the worst order."""
    monkeypatch.setattr(sources.Span.pieces, "__defaults__", (200_000,))
    monkeypatch.setattr(census, "PART_ROWS", 4000)
    monkeypatch.setattr(census, "_MERGE_AT", 1000)
    peaks = []
    for count in (100, 4000, 40_000):  # the first loads the kernels
        random_impressions(np.random.default_rng(0), count, 1, 300, 2).write_csv(tmp_path / "log.csv")
        logs = open_logs([str(tmp_path / "log.csv")])
        tracemalloc.start()
        ingest(logs, str(tmp_path / str(count)))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]


def test_a_piece_with_many_campaigns_tells_the_driver_only_its_name(tmp_path):
    step_table(1, 2000, 1).write_csv(tmp_path / "log.csv")
    (span,) = open_logs([str(tmp_path / "log.csv")]).spans
    assert len(pickle.dumps(spill.spill(next(span.pieces()), str(tmp_path)))) < 1000


def test_steps_are_read_up_to_their_limit(tmp_path):
    assert ingested(tmp_path / "a", step_table(1, 1, 1440).with_columns(pl.col("step") + 1)).manifest.steps == 1440
    with pytest.raises(InputError, match="1441 steps, but the limit is 1440"):
        ingested(tmp_path / "b", step_table(1, 1, 1441))


def test_a_line_is_read_up_to_its_limit(tmp_path):
    table = step_table(1, 1, 2).with_columns(note=pl.lit("a," * 500_000), empty=None)
    assert ingested(tmp_path, table).manifest.rows_read == 2


def test_an_archive_that_swells_without_end_is_refused_at_once(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "HARMLESS_BYTES", 2_000_000)
    text = step_table(1, 1, 2).write_csv() + "\n" * 1_000_000
    (tmp_path / "bomb.csv.gz").write_bytes(gzip.compress(3 * text.encode()))
    with zipfile.ZipFile(tmp_path / "bomb.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for k in range(3):  # each is harmless alone
            archive.writestr(f"{k}.csv", text)
    for name in ("bomb.csv.gz", "bomb.zip"):
        with pytest.raises(InputError, match=f"{name} unpacks to over 200 times"):
            open_logs([str(tmp_path / name)])


@pytest.mark.parametrize(
    "text",
    [
        "a: " + "[" * 17 + "]" * 17,
        "a0: &a0 {x: 1}\n" + "".join(f"a{k + 1}: &a{k + 1} {{<<: [*a{k}, *a{k}]}}\n" for k in range(9)),
    ],
)
def test_a_config_that_nests_or_repeats_itself_without_end_is_refused(text, tmp_path):
    (tmp_path / "config.yaml").write_text(text)
    with pytest.raises(InputError, match=r"config\.yaml.* 16"):
        read_yaml(str(tmp_path / "config.yaml"))


@pytest.mark.parametrize("method", ["pro-bid", "dt"])
@pytest.mark.parametrize("copies", [1, 6])
def test_one_trajectory_or_identical_ones_train_a_finite_bidder(method, copies, tmp_path):
    table = pl.concat([step_table(1, 1).with_columns(advertiser=k) for k in range(copies)])
    run = train(tiny_task(method, ingested(tmp_path, table)), str(tmp_path / "run"))
    assert np.isfinite(play(run.bidder(), campaigns([100], [8]), [5] * 6)).all()


@pytest.mark.parametrize("constraint", ["cpa", "budget"])
def test_the_currency_changes_no_planners_score(constraint, raw_market, tmp_path):
    money = pl.col("budget", "cpa_target", "bid", "cost", "leastWinningCost")
    found = []
    for unit in (1, 100, 0.01):
        log = log_of("impressions", raw_market).with_columns(money * unit)
        dataset = ingested(tmp_path / str(unit), log, constraint=constraint)
        found.append(scores(["lp", "online-lp", "oracle"], dataset, tmp_path / f"out{unit}"))
    np.testing.assert_allclose(found, [found[0]] * 3, rtol=1e-4)
    assert min(found[0]) > 0


def test_a_campaign_named_like_markup_or_a_formula_stays_text(raw_market, tmp_path):
    names = pl.col("advertiser").replace_strict([0, 1], ["<script>", "=1+1 padded"])
    dataset = ingested(tmp_path, log_of("impressions", raw_market).with_columns(names))
    results = Evaluation.prepare(["oracle"], dataset, Protocol(budgets=(1.0,), seeds=1)).run(str(tmp_path))
    page.write_results(str(tmp_path), results)
    html = (tmp_path / "report.html").read_text()
    assert "&lt;script&gt;" in html
    assert "<script" not in html
    assert set(pl.read_parquet(tmp_path / "episodes.parquet")["advertiser"]) == {"<script>", "=1+1 padded"}
