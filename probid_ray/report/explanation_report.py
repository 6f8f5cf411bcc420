"""A campaign's explained day, in the terminal and as a page. Every figure comes from the trace."""

from typing import TYPE_CHECKING

import numpy as np

from probid_ray import storage
from probid_ray.market.score import score
from probid_ray.report import page, tables, terminal
from probid_ray.report.colours import styles

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from probid_ray.training.explanation import Explanation

WITHHELD = "(Withheld: the decoder's sentence failed its check.)"


def headline(explanation: "Explanation") -> str:
    day, who, constraint = explanation.day, explanation.day.campaigns, explanation.constraint
    cost, value, cap = day.cost.sum(), day.conversions.sum(), who.cap[0]
    price = f" {constraint.ratio} {tables.number(cost / value) if value else 'n/a'}"
    price += f" against a cap of {tables.number(cap)}" * constraint.has_cap
    return (
        f"Advertiser {who.advertiser[0]}, period {who.period[0]}: {value:,.0f} {constraint.value} for "
        f"{cost / who.budget[0]:.0%} of a budget of {tables.number(who.budget[0])}.{price}. "
        f"Score {tables.number(float(score(value, cost, constraint.slack * cap)))}."
    )


def checks(explanation: "Explanation") -> str:
    said, agreement = explanation.sentences.values(), explanation.decoder.agreement
    text = (
        f"{sum(map(bool, said))} of the decoder's {len(said)} sentences agree with the trace, and only those are shown."
    )
    if agreement:
        text += (
            f" On {agreement.sentences:,} steps of the validation campaigns {agreement.own:.1%} do, "
            f"and {agreement.shuffled:.1%} with the states shuffled."
        )
    return f"{text} A reason is a fact that points the way the bid moved, not an attribution inside the network."


def table(explanation: "Explanation") -> tables.Table:
    """Each row holds what was known when its bid was made."""
    day, seen, rows = explanation.day, explanation.day.observed()[0], []
    length, ratio, value = day.action.shape[1], explanation.constraint.ratio, explanation.constraint.value
    for t in np.flatnonzero(day.valid[0]).tolist():
        bid, last, conversions = day.action[0, t], seen.last_action[t], seen.conversions[t]
        why = (explanation.sentences[t] or WITHHELD) if t in explanation.sentences else "(The opening bid.)"
        figures = [
            tables.number(bid),
            f"{bid / last - 1:+.1%}" if last else "",
            f"{t / length:.0%}",
            f"{seen.spent[t] / day.campaigns.budget[0]:.0%}",
            f"{conversions:,.0f}",
            tables.number(seen.spent[t] / conversions) if conversions else "n/a",
        ]
        rows.append([str(t), why.replace("CPA", ratio).replace("conversions", value), *figures])
    header = ["Step", "Why", "Multiplier", "Change", "Clock", "Spent", value.capitalize(), ratio]
    return tables.Table("Each bid", header, rows, text_columns=2)


def show(explanation: "Explanation") -> None:
    terminal.show("Simulated. " * explanation.simulated + headline(explanation))
    terminal.show_table(table(explanation))
    terminal.show(f"\n{checks(explanation)}")


def write(out: str, explanation: "Explanation") -> None:
    from probid_ray.report import plots

    page.write_page(
        out,
        "explanation.html",
        headline=headline(explanation),
        simulated=explanation.simulated,
        checks=checks(explanation),
        bids=table(explanation),
        plot=plots.svg(_pacing)(explanation),
        decoder=explanation.decoder.config.decoder,
    )
    terminal.show(f"Page: {storage.join(out, page.PAGE)}")


def _pacing(explanation: "Explanation") -> "Figure":
    from matplotlib.figure import Figure
    from matplotlib.ticker import PercentFormatter

    day, (cap,), figure = explanation.day, explanation.day.campaigns.cap, Figure(figsize=(9, 2.8))
    bids, spend, price = figure.subplots(1, 3, sharex=True)
    style, guide = styles(["bert-bidrl"])["bert-bidrl"], {"color": "#555555", "linewidth": 0.8}
    spent, conversions = np.cumsum([0, *day.cost[0]]), np.cumsum([0, *day.conversions[0]])
    bids.plot(np.where(day.valid[0], day.action[0], np.nan), drawstyle="steps-post", **style)
    spend.plot(spent / day.campaigns.budget[0], **style)
    spend.plot([0, len(spent) - 1], [0, 1], label="the clock", **guide)
    price.plot(spent / np.where(conversions > 0, conversions, np.nan), **style)
    if explanation.constraint.has_cap:
        price.axhline(cap, label="the cap", **guide)
        price.legend(loc="lower right")
    bids.set(xlabel="Step", ylabel="Multiplier", ylim=(0, None))
    spend.set(xlabel="Step", ylabel="Budget spent")
    price.set(xlabel="Step", ylabel=f"{explanation.constraint.ratio} so far", ylim=(0, None))
    spend.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    spend.legend(loc="upper left")
    return figure
