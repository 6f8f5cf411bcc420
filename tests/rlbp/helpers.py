import numpy as np
import polars as pl

from probid_ray.cli.main import main
from probid_ray.rlbp.config import BanditConfig
from probid_ray.rlbp.logs import read_log
from probid_ray.rlbp.platform import PlatformSpec

SPEC = PlatformSpec(campaigns=1500, periods=2, impressions=20_000)
QUICK = BanditConfig(steps=150, batch=256, width=32, validations=2)


def rlbp(*arguments):
    main(["rlbp", *map(str, arguments)])


def toy(campaigns=12, days=8, seed=0):
    """A user's log under a uniform policy, in which no action changes anything."""
    campaign, day = np.divmod(np.arange(campaigns * days), days)
    random = np.random.default_rng(seed)
    return pl.DataFrame(
        {
            "campaign": campaign,
            "day": day,
            "days_left": days - day,
            "feature_x": random.normal(size=len(day)).round(3),
            "action": random.integers(9, size=len(day)),
        }
    ).with_columns(propensity=1 / 9, utilization=0.5, cpc=2.0, default_utilization=0.5, default_cpc=2.0)


def log_of(frame, folder, **options):
    frame.write_csv(folder / "log.csv")
    return read_log([str(folder / "log.csv")], **options)


def changed(frame, rows, **values):
    chosen = pl.int_range(pl.len()).is_in(rows)
    return frame.with_columns(pl.when(chosen).then(v).otherwise(name).alias(name) for name, v in values.items())
