"""`ablation`: PRO-Bid's Table 3, and BERT-BidRL's Table 2."""

from functools import partial

from probid_ray.evaluation.estimates import Measure
from probid_ray.report import plots
from probid_ray.report.tables import METRICS, Table
from probid_ray.studies.claims import Claim, check, claim
from probid_ray.studies.outcome import PAIRED, Figure, Outcome, Reading, signed
from probid_ray.studies.plan import ABLATIONS

STABLE_ER = 0.05  # the paper calls a rise of 4 points stable
_PARTS = {
    "pro-bid-no-cdpr": "CDPR",
    "pro-bid-no-cro": "CRO",
    "bert-bidrl-no-pt": "pre-training",
    "bert-bidrl-no-rl": "RL fine-tuning",
    "bert-bidrl-no-cm": "the constraint module",
}


def read(outcome: Outcome) -> Reading:
    def change(metric: str, name: str) -> Measure:
        return outcome(name, metric) - outcome(ABLATIONS[name][0], metric)

    ablated = [name for name in ABLATIONS if not change("score", name).missing]
    answer = [
        f"Without {_PARTS[name]}, {ABLATIONS[name][0]}'s Score changes by {signed(change('score', name))}."
        for name in sorted(ablated, key=lambda name: (not name.startswith("pro-bid"), change("score", name).mean))
    ]
    blocks: list[Figure | Table] = []
    if ablated:
        panels = [
            outcome.panel(f"Change in {METRICS[one].name}", partial(change, one), ablated, percent=one == "er", level=0)
            for one in ("score", "value", "er")
        ]
        note = f"Each is set against its whole method. {outcome.intervals} {PAIRED}"
        blocks.append(Figure("What leaving out each part changes", plots.dots(panels, outcome.names), note))

    bert = [name for name in outcome.names if name.startswith("bert-bidrl")]
    if rest := [name for name in outcome.names if name not in bert]:
        title = "Ablations at 100% budget (PRO-Bid's Table 3)"
        blocks.append(outcome.table(title, rest, ("value", "ar", "er", "score"), outcome.metrics_note))
    if bert:
        title = "Ablations at 100% budget (BERT-BidRL's Table 2)"
        blocks.append(outcome.table(title, bert, ("cr", "cpa_deviation", "score"), outcome.rates_note))
    return Reading(answer or ["No ablation stands beside its whole method."], _claims(outcome), blocks)


def _claims(outcome: Outcome) -> list[Claim]:
    whole, no_cdpr, no_cro = "pro-bid", "pro-bid-no-cdpr", "pro-bid-no-cro"
    table_3, table_2 = partial(claim, "PRO-Bid, Table 3"), partial(claim, "BERT-BidRL, Table 2")
    drift = outcome(no_cro, "er") - outcome(whole, "er")
    return [
        table_3("Without CDPR, the Score falls.", [outcome.below(no_cdpr, whole, "score")]),
        table_3(
            "Without CDPR the cap is broken more often, and more often than without CRO.",
            [outcome.above(no_cdpr, other, "er") for other in (whole, no_cro)],
        ),
        table_3(
            "Without CRO, conversions and the Score fall.",
            [outcome.below(no_cro, whole, metric) for metric in ("value", "score")],
        ),
        table_3(
            "Without CRO, the cap is kept about as well.",
            [check(f"ER, {no_cro} minus {whole}", drift, METRICS["er"], -STABLE_ER, STABLE_ER)],
        ),
        table_3("CDPR is worth more Score than CRO.", [outcome.below(no_cdpr, no_cro, "score")]),
        *(
            table_2(f"Without {_PARTS[name]}, the Score falls.", [outcome.below(name, "bert-bidrl", "score")])
            for name in ABLATIONS
            if name.startswith("bert-bidrl")
        ),
        table_2(
            "Without the constraint module, the CPA deviation rises.",
            [outcome.above("bert-bidrl-no-cm", "bert-bidrl", "cpa_deviation")],
        ),
    ]
