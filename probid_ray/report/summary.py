"""What a data set holds, in words."""

from probid_ray.data.dataset import Dataset
from probid_ray.report.tables import count


def describe_data(dataset: Dataset) -> str:
    manifest, split = dataset.manifest, dataset.manifest.split
    if manifest.simulation:
        origin = f"Simulated the {manifest.simulation.market} market"
    else:
        origin = f"Read {manifest.rows_read:,} rows of {manifest.kind} from {count(len(manifest.sources), 'file')}"

    def part(name: str) -> str:
        periods = getattr(split, name)
        span = (
            ""
            if not periods
            else f" (period {periods[0]})"
            if len(periods) == 1
            else f" (periods {periods[0]} to {periods[-1]})"
        )
        return f"{manifest.campaigns[name]:,} {name}{span}"

    lines = [
        f"{origin}: {count(manifest.periods, 'period')}, {count(manifest.advertisers, 'advertiser')}, "
        f"{manifest.steps} steps a period.",
        f"Campaigns, split by {split.by}: {', '.join(map(part, manifest.campaigns))}.",
    ]
    if "advertiser" in split.by:
        lines.append("There are too few periods to hold out whole ones.")
    if manifest.missing_features:
        lines.append(f"State features that these logs lack: {', '.join(manifest.missing_features)}.")
    return "\n".join(lines)
