"""What a data set holds, in words."""

from probid_ray.data.dataset import Dataset
from probid_ray.data.manifest import Manifest
from probid_ray.report.tables import count


def describe_data(dataset: Dataset) -> str:
    manifest, split = dataset.manifest, dataset.manifest.split
    if manifest.simulation:
        origin = f"Simulated the {manifest.simulation.market} market"
    else:
        origin = f"Read {manifest.rows_read:,} rows of {manifest.kind} from {count(len(manifest.sources), 'file')}"
    parts = (f"{size:,} {name}{_span(getattr(split, name))}" for name, size in manifest.campaigns.items())
    lines = [
        f"{origin}{', old and new' * bool(manifest.appended)}: {count(manifest.periods, 'period')}, "
        f"{count(manifest.advertisers, 'advertiser')}, {count(manifest.steps, 'step')} a period"
        f"{', counted from 1' * (manifest.first_step == 1)}.",
        f"Campaigns, split by {split.by}: {', '.join(parts)}.",
    ]
    if "advertiser" in split.by:
        lines.append("There are too few periods to hold out whole ones.")
    if not manifest.simulation:
        lines.append(_goal(manifest))
    if manifest.played_bids:
        lines.append("These logs hold no bids. A noisy planner played their replay, and methods learn from its steps.")
    if manifest.missing_features:
        lines.append(f"State features that these logs lack: {', '.join(manifest.missing_features)}.")
    return "\n".join([*lines, *manifest.notes])


def _span(periods: list[str]) -> str:
    if len(periods) > 1:
        return f" (periods {periods[0]} to {periods[-1]})"
    return f" (period {periods[0]})" if periods else ""


def _goal(manifest: Manifest) -> str:
    constraint = manifest.constraint
    if constraint.has_cap:
        return f"Campaigns maximise {constraint.value} under a budget and a {constraint.name}."
    return (
        f"Campaigns maximise {constraint.value} under a budget alone. "
        f"Bidders scale by the logs' {constraint.ratio}, {constraint.stand_in:.4g}, which limits nothing."
    )
