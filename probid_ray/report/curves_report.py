"""The training curves of a run that learns by play, as a page in its folder."""

import struct
from collections import defaultdict

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from tensorboardX.proto.event_pb2 import Event

from probid_ray import storage
from probid_ray.bidders.runs import Run
from probid_ray.report import page, plots
from probid_ray.report.colours import styles

Curves = dict[str, list[tuple[int, float]]]
_PANELS = {
    "validation/score": "Validation Score",
    "train/imitation": "Imitation error, Eq. 16",
    "train/reward": "Reward of a day",
    "train/cpa_deviation": "CPA deviation, Eq. 24",
    "train/constraint": "Constraint loss, Eq. 18",
    "train/lambda": "Its weight λ, Eq. 19",
    "train/sparsity": "Sparsity loss, Eq. 20",
    "train/kl": "KL from the policy that played",
    "train/critic": "Critic's error",
}


def curves_of(run: Run) -> Curves:
    """From its TensorBoard files. A record there is its length, a checksum, the event and another checksum."""
    curves: Curves = defaultdict(list)
    for name in storage.files_under(folder := storage.join(run.location, "tensorboard")):
        content, at = storage.read_bytes(storage.join(folder, name)), 0
        while at < len(content):
            (length,) = struct.unpack_from("<Q", content, at)
            event, at = Event.FromString(content[at + 12 : at + 12 + length]), at + length + 16
            for value in event.summary.value:
                curves[value.tag].append((event.step, value.simple_value))
    return dict(curves)


def write(run: Run, supervised_steps: int) -> None:
    if not storage.exists(storage.join(run.location, page.PAGE)):
        plot = _drawn(curves_of(run), run.manifest.method, supervised_steps)
        page.write_page(run.location, "curves.html", run=run.manifest, plot=plot, supervised_steps=supervised_steps)


@plots.svg
def _drawn(curves: Curves, method: str, supervised_steps: int) -> Figure:
    shown = [tag for tag in _PANELS if tag in curves]
    rows, style = max(-(-len(shown) // 3), 1), styles([method])[method]
    figure = Figure(figsize=(9, 2.3 * rows))
    for k, tag in enumerate(shown):
        axes = figure.add_subplot(rows, 3, k + 1, title=_PANELS[tag], xlabel="Step")
        axes.plot(*zip(*curves[tag], strict=True), marker="o", markersize=2.5, **style)
        axes.axvline(supervised_steps, color="#555555", linewidth=0.8)
        if tag == "train/cpa_deviation":
            axes.yaxis.set_major_formatter(PercentFormatter(1))
    return figure
