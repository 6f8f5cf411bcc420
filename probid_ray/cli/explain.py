"""`probid explain`."""

import math
from typing import Annotated

from tyro.conf import Positional, arg

from probid_ray.cli import flags
from probid_ray.errors import InputError


def explain(
    run: Annotated[Positional[str], arg(metavar="RUN", help="A folder from `probid train bert-bidrl`.")],
    *,
    data: flags.Data,
    period: Annotated[str, arg(metavar="P", help="The period to play.")],
    advertiser: Annotated[str, arg(metavar="A", help="Whose campaign to play.")],
    budget: Annotated[float, arg(metavar="R", help="Play at this ratio of the logged budget.")] = 1.0,
    seed: Annotated[int, arg(metavar="S", help="Which of `probid evaluate`'s seeds draws the conversions.")] = 0,
    out: Annotated[str | None, arg(metavar="DIR", help="Also write a page, to this new folder or URI.")] = None,
    explainer: Annotated[
        str | None, arg(metavar="DIR", help="Where the fine-tuned decoder is kept. By default, RUN/explainer.")
    ] = None,
    decoder: Annotated[
        str | None,
        arg(metavar="MODEL", help="A GPT-2 model's name or folder. By default, distilbert/distilgpt2."),
    ] = None,
    steps: Annotated[int | None, arg(metavar="N", help="Fine-tuning steps. By default, 200.")] = None,
) -> None:
    """Say why each bid of one campaign rose or fell. The first call for a run fine-tunes its decoder."""
    from probid_ray import outputs, storage
    from probid_ray.bidders.runs import Run
    from probid_ray.data.dataset import Dataset

    if not 0 < budget < math.inf:
        raise InputError(f"--budget must be a ratio above 0, such as 1.5, not {budget}.")
    if not 0 <= seed < 10_000:
        raise InputError(f"--seed must be from 0 to 9999, not {seed}.")
    trained, dataset = Run.open(run), Dataset(data)

    from probid_ray.report import explanation_report
    from probid_ray.report.progress import progress
    from probid_ray.training import explainer as tuning
    from probid_ray.training.explanation import Explanation, find_campaign

    changes = {name: value for name, value in {"decoder": decoder, "steps": steps}.items() if value is not None}
    config = flags.checked(tuning.ExplainerConfig, **changes)
    chosen = find_campaign(trained, dataset, period, advertiser)
    folder = storage.absolute(explainer) if explainer else storage.join(trained.location, "explainer")
    request = {"command": "explain", "run": trained.fingerprint, "data": dataset.manifest.fingerprint}
    request |= {"period": period, "advertiser": advertiser, "budget": str(budget), "seed": str(seed)}
    if out:
        outputs.check(out := storage.absolute(out), request)

    if changes or not storage.exists(storage.join(folder, tuning.MANIFEST)):
        with progress("Fine-tuning the decoder", config.steps) as bar:
            tuning.fine_tune(trained, dataset, folder, config, bar.advance)
    explanation = Explanation.of(tuning.Explaining.open(trained, folder), dataset, chosen, budget, seed)
    explanation_report.show(explanation)
    if out:
        with outputs.claim(out, request):
            explanation_report.write(out, explanation)
