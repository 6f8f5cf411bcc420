"""Each page's commands, run in their order on Ray. Flags are added only to make them small."""

import shlex
import shutil
from pathlib import Path

import polars as pl
import pytest
import yaml

from probid_ray.cli.main import main
from probid_ray.data.dataset import Dataset
from probid_ray.data.logs.ingest import ingest, open_logs
from probid_ray.rlbp.config import BanditConfig
from probid_ray.rlbp.learn import train as train_bandit
from probid_ray.rlbp.logs import read_log
from probid_ray.training.loop import train
from tests.docs import PAGES, ROOT, commands
from tests.helpers import NARROW, TINY, known_to, tiny_task
from tests.language_models import TINY_BERT, saved_model
from tests.rlbp.helpers import toy

pytestmark = [pytest.mark.ray, pytest.mark.usefixtures("two_cpus")]

SMALL = {
    "simulate": "--periods 3 --impressions 1500",
    "train": "--steps 2 --config few-episodes.yaml",
    "train bert-bidrl": "--config tiny-bert.yaml",
    "evaluate": "--seeds 1 --budgets 1",
    "tune": "--trials 1",
    "study": "--methods pro-bid pro-bid-no-cdpr dt --config pro-bid=tiny.yaml dt=tiny.yaml "
    "--preset quick --steps 2 --training-seeds 1 --seeds 1",
    "explain": "--decoder decoder --steps 2 --period 2",
    "rlbp simulate": "--campaigns 300 --days 8",
    "rlbp train": "--steps 10",
    "rlbp backtest": "--seeds 1",
}
# These need GPUs, more than two CPUs, the published data or a method of the reader's own.
ONLY_PARSED = ("--preset paper", "--env-runners", "logs/dense", "logs/sparse", "auctionnet --setting", "all-periods")
ONLY_PARSED += ("best-days",)


def write_small_settings():
    Path("few-episodes.yaml").write_text("validation_episodes: 16")
    Path("tiny.yaml").write_text(yaml.safe_dump(TINY))
    Path("tiny-bert.yaml").write_text(yaml.safe_dump(TINY_BERT))
    for file in Path(shutil.copytree(ROOT / "tune_spaces", "tune_spaces")).iterdir():
        space = yaml.safe_load(file.read_text())
        small = {"rlbp": {"steps": 10}, "bert-bidrl": TINY_BERT}.get(method := space["method"])
        small = small or known_to(method, TINY | NARROW)
        space["fixed"] = {name: value for name, value in small.items() if name not in space["parameters"]}
        file.write_text(yaml.safe_dump(space))


def write_what_the_reader_has(page, market):
    raw = Path(market.location, "raw")
    if page == "README.md":
        Path("my_module.py").write_text((ROOT / "tests/strategies.py").read_text() + "\n\nMyStrategy = AtCap\n")
    elif page in ("docs/logs.md", "docs/deployment.md"):
        shutil.copytree(raw, "logs", ignore=shutil.ignore_patterns("period-2.csv"))
        if page == "docs/deployment.md":
            train(tiny_task("pro-bid-replay", ingest(open_logs(["logs"]), "data")), "models/01-01")
            Path("logs/2027-01-02").mkdir()
        shutil.copy(raw / "period-2.csv", "logs/2027-01-02" if page == "docs/deployment.md" else "2026-03-09.csv")
    elif page == "docs/rlbp.md":
        write_daily_logs()
    elif page != "docs/studies.md":
        shutil.copytree(market.location, "data", ignore=shutil.ignore_patterns("raw"))
        if page == "docs/market.md":
            train(tiny_task("dt", Dataset("data")), "out/model")
        if page == "docs/bert-bidrl.md":
            saved_model("gpt2", "decoder")


def write_daily_logs():
    log = toy(campaigns=40).with_columns(budget=100.0, bid=1.5, pace=pl.col("feature_x"))
    for folder, frame in {"history": log, "mine": log.rename({"campaign": "line_item", "propensity": "prob"})}.items():
        Path(folder).mkdir()
        frame.write_csv(f"{folder}/log.csv")
    train_bandit(read_log(["history"]), BanditConfig(steps=10), 0, "runs/monday")
    monday = log.filter(day=0).with_columns(day=8)
    monday.select("campaign", "day", "days_left", "budget", "feature_x").write_csv("morning.csv")
    monday.select("campaign", "day", spend=50.0, clicks=25).write_csv("evening.csv")
    clicks = {"click": pl.col("day") % 2, "propensity_score": 0.5, "new_probability": 0.4}
    log.select(user="campaign", item_id=45 + pl.col("action"), **clicks).write_csv("clicks.csv")


def runnable(page):
    """`probid run` is left to test_commands.py."""
    lines = [line for line in commands(page) if not line.startswith("probid run")]
    return [line for line in lines if not any(mark in line for mark in ONLY_PARSED)]


@pytest.mark.parametrize("page", list(filter(runnable, PAGES)))
def test_a_pages_commands_run_in_their_order(page, raw_market, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_small_settings()
    write_what_the_reader_has(page, raw_market)
    for line in runnable(page):
        words = shlex.split(line, comments=True)[1:]
        small = "" if "--config" in words else SMALL.get(" ".join(words[:2]), SMALL.get(words[0], ""))
        main([*words, *small.split()])
        assert capsys.readouterr().out, line
        assert "--out" not in words or Path(words[words.index("--out") + 1]).exists(), line
