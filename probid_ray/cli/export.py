"""`probid export`."""

from typing import Annotated, Literal

from tyro.conf import Positional, arg

from probid_ray.cli import flags


def export(
    run: Annotated[Positional[str], arg(metavar="RUN", help="A `probid train` folder.")],
    *,
    format: Annotated[Literal["onnx", "auctionnet"], arg(help="An ONNX graph, or an AuctionNet strategy class.")],
    out: flags.Out,
) -> None:
    """Write a trained bidder, with its scalers, for a bidding service."""
    from probid_ray import storage
    from probid_ray.bidders.runs import Run
    from probid_ray.report import terminal
    from probid_ray.serving.export import export
    from probid_ray.serving.manifest import GRAPH, STRATEGY

    method = export(Run.open(run), format, out).run.method
    if format == "onnx":
        terminal.show(f"Wrote {method} to {storage.join(out, GRAPH)}. probid_ray.serving.Model opens its folder.")
    else:
        terminal.show(f"Wrote {method} as the class ProBidStrategy in {storage.join(out, STRATEGY)}.")
