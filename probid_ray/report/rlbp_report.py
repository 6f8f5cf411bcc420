"""A backtest's results, in the terminal and on a page."""

from probid_ray import storage
from probid_ray.report import page, terminal
from probid_ray.report.tables import Table, count
from probid_ray.rlbp.compare import Changes
from probid_ray.rlbp.controller import action_name
from probid_ray.rlbp.estimators import Interval
from probid_ray.rlbp.results import MANIFEST, UTILIZATION_FLOOR, Backtest, Slice

_ESTIMATORS = {"true": "True", "ips": "IPS", "snips": "SNIPS", "dr": "Doubly robust"}
_CHANGES = ["CPC", "Utilisation", "Reward", "Spend"]
_GROUPS = {"all": "All campaign-days", "ended": "Last days of the campaigns that ended"}
_VERDICTS = {
    "safe": "The bandit beats the default gains, at no cost in delivery.",
    "no-gain": "The bandit costs no delivery, but is not shown to beat the default gains.",
    "costs-delivery": f"Not shown to be safe: utilisation may fall by more than {-UTILIZATION_FLOOR:.1%}.",
    "unknown": "These logs cannot say whether the bandit is safe to launch.",
}


def _cell(found: Interval | None) -> str:
    return "n/a" if found is None else f"{found.value:+z.2%} ({100 * found.low:+z.2f} to {100 * found.high:+z.2f})"


def _cells(changes: Changes) -> list[str]:
    return [_cell(found) for _, found in changes]


def answer(results: Backtest) -> list[str]:
    whole = results.groups["all"].comparison
    if results.verdict == "unknown":
        return [_VERDICTS["unknown"], str(whole.support.problem)]
    changes = (
        f"CPC changes by {_cell(whole.best.cpc_change)}, and utilisation by {_cell(whole.best.utilization_change)}."
    )
    return [_VERDICTS[results.verdict], changes]


def about(results: Backtest) -> str:
    days, bandits = results.held_out_days, count(len(results.seeds), "seed") if results.retrained else "the run itself"
    return (
        f"{'Simulated. ' * results.simulated}Trained on {count(len(results.train_days), 'day')} ({bandits}), "
        f"and judged on {results.groups['all'].comparison.support.rows:,} campaign-days "
        f"from day {days[0]} to day {days[-1]}. "
        f"{results.counts.describe()}"
    )


def warnings(results: Backtest) -> list[str]:
    checked = {_GROUPS[name]: group.comparison for name, group in results.groups.items()}
    checked["Against the best fixed action"] = results.over_best_fixed
    return [f"{name}: {found.support.problem}" for name, found in checked.items() if found.support.problem]


def policies_table(results: Backtest) -> Table:
    names = {"best-fixed": f"best-fixed ({action_name(results.best_fixed_action, results.config.alpha)})"}
    rows = [
        [names.get(row.policy, row.policy) + " (not valid)" * (not row.valid), *_cells(row.changes())]
        for row in results.summary
    ]
    rows.append(["rlbp less best-fixed", *_cells(results.over_best_fixed.best)])
    note = (
        "Simulated: each logged day was replayed under all nine actions. The hindsight best also knows the day's luck."
        if results.simulated
        else "Doubly robust estimates."
    )
    note += (
        " The best fixed action was chosen on the earlier days. The reward is utilisation's change less β times CPC's."
        " Brackets are 95% intervals from resampling whole campaigns."
    )
    return Table("One day's change against the default gains", ["Policy", *_CHANGES], rows, note)


def estimators_table(group: Slice) -> Table:
    estimates, held = group.comparison.estimates, group.comparison.support
    rows = [[title, *_cells(estimates[name])] for name, title in _ESTIMATORS.items() if name in estimates]
    note = (
        f"{held.rows:,} rows, with an effective sample of {held.ess:,.0f}. The weights average {held.mean_weight:.3f}, "
        f"and the largest is {held.max_weight:.3g}."
    )
    if held.unsupported is not None:
        note += f" The bandit puts {held.unsupported:.1%} of its probability on actions with no support."
    if "true" in estimates:
        truth = dict(estimates["true"])
        hits = [
            one.covers(truth[what].value) for name in ("ips", "snips", "dr") for what, one in estimates[name] if one
        ]
        note += f" {sum(hits)} of the {len(hits)} intervals cover the true value."
    return Table(_GROUPS[group.name], ["Estimate", *_CHANGES], rows, note)


def ab_table(results: Backtest) -> Table | None:
    if not results.ab_test:
        return None
    rows = [
        [arm.policy, *map(_cell, (arm.cpc_change, arm.utilization_change, arm.clicks_change, arm.spend_change))]
        for arm in results.ab_test
    ]
    note = (
        f"Simulated: {results.ab_test[0].campaigns:,} new campaigns live their whole lives under each policy and under "
        "the default gains, with the same luck. Budgets carry over, so this is not what the one-day figures estimate. "
        "CPC here is all spend over all clicks."
    )
    return Table("A/B test over whole lifetimes", ["Policy", "CPC", "Utilisation", "Clicks", "Spend"], rows, note)


def show(results: Backtest) -> None:
    terminal.show(about(results))
    for table in (policies_table(results), *map(estimators_table, results.groups.values()), ab_table(results)):
        if table:
            terminal.show_table(table)
            terminal.show(table.note)
    terminal.show("\n".join(["", *(f"Note: {one}" for one in warnings(results)), " ".join(answer(results))]))


def write(out: str, results: Backtest) -> None:
    """The page, and then the manifest that marks the backtest as finished."""
    from probid_ray.report import rlbp_plots

    page.write_page(
        out,
        "rlbp.html",
        results=results,
        answer=answer(results),
        about=about(results),
        warnings=warnings(results),
        policies=policies_table(results),
        groups=[estimators_table(group) for group in results.groups.values()],
        ab_test=ab_table(results),
        seeds=Table("Each seed", ["Seed", *_CHANGES], [[str(k), *_cells(one)] for k, one in results.seeds.items()]),
        day_plot=rlbp_plots.slices(results.by_day, "Day"),
        days_left_plot=rlbp_plots.slices(results.by_days_left, "Days left"),
        mix_plot=rlbp_plots.action_mix(results),
        tradeoff_plot=rlbp_plots.tradeoff(results),
    )
    storage.write_json(storage.join(out, MANIFEST), results.model_dump())
