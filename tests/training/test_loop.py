import numpy as np
import polars as pl
import pytest
import torch
from tensorboardX.proto.event_pb2 import Event

from probid_ray.bidders.dt import DecisionTransformer
from probid_ray.bidders.runs import Run
from probid_ray.errors import DivergedError, InputError
from probid_ray.training.batches import Shard
from probid_ray.training.loop import Trainer, learning_rate, train
from probid_ray.training.task import configure, read_yaml
from probid_ray.training.team import Team
from tests.helpers import OFFLINE, ingested, step_table, tiny_task


@pytest.mark.parametrize("method", OFFLINE)
@pytest.mark.parametrize("cut", [1, 100], ids=["one worker idle", "both busy"])
def test_the_gradients_of_two_shards_add_up_to_the_whole(method, cut, market, tmp_path, monkeypatch):
    task, chosen = tiny_task(method, market, steps=100), market.select("train")

    def gradient(shard):
        trainer = Trainer(task, str(tmp_path), shard)
        for parameter in trainer.model.parameters():
            parameter.data += 0.05 * torch.randn_like(parameter)
        trainer.model.losses(trainer.sampler.draw(8, seed=0, step=1, progress=0.9))["loss"].backward()
        return torch.cat([p.grad.flatten() for p in trainer.model.parameters() if p.grad is not None])

    messages = []
    monkeypatch.setattr(Team, "gather", lambda _, mine: messages.append(mine) or [mine])
    whole = gradient(Shard.read(market, chosen))
    monkeypatch.setattr(Team, "gather", lambda _, mine: [next(m for m in messages if type(m) is type(mine))])
    parts = [gradient(Shard.read(market, part)) for part in (chosen[:cut], chosen[cut:][::-1])]
    torch.testing.assert_close(parts[0] + parts[1], whole, rtol=1e-3, atol=1e-4 * whole.abs().max().item())


def test_episodes_are_drawn_with_the_methods_weights(market, tmp_path):
    trainer = Trainer(tiny_task("pro-bid", market, efficiency_decay=5), str(tmp_path))
    weights, lengths = trainer.model.sampling_weights(trainer.sampler.totals), trainer.sampler.totals.length
    assert trainer.sampler.draw(4000, 0, 1, 0.0).lengths.mean() == pytest.approx(weights @ lengths, abs=0.2)
    assert weights @ lengths > lengths.mean() + 1


def test_the_rate_rises_and_then_decays():
    config = configure("dt", changes={"steps": 1000, "warmup": 0.01, "learning_rate": 1, "final_rate": 0.2})
    assert [learning_rate(config, step) for step in (1, 10, 501, 1000)] == pytest.approx([0.1, 1, 0.6, 0.2], rel=1e-3)


def test_the_best_checkpoint_is_kept_and_curves_are_written(market, tmp_path, monkeypatch):
    scores = iter([1.0, 3.0, 2.0])
    monkeypatch.setattr("probid_ray.training.judge.Validation.score", lambda *_: next(scores))
    trainer = Trainer(tiny_task("dt", market, validations=3, target_scales=[1]), str(tmp_path))
    heads = [trainer.model.head.weight.detach().clone() for _ in trainer.train()]
    manifest = (run := Run.open(str(tmp_path))).manifest
    assert [torch.equal(run.model().head.weight, head) for head in heads] == [False, True, False]
    events = []
    for file in sorted((tmp_path / "tensorboard").iterdir()):
        content = file.read_bytes()
        while content:  # each record: its length, a checksum, the event, a checksum
            size = int.from_bytes(content[:8], "little")
            events.append(Event.FromString(content[12 : 12 + size]))
            content = content[16 + size :]
    curve = [
        event.summary.value[0].simple_value for event in events if event.summary.value[0].tag == "validation/score"
    ]
    assert curve == pytest.approx([validated.merit for validated in manifest.history])


def test_without_a_replay_the_held_out_loss_or_other_data_chooses(market, tmp_path):
    table = ingested(tmp_path / "many", step_table(steps=48))
    assert train(tiny_task("pro-bid", table), str(tmp_path / "loss")).manifest.chosen_by == "loss"
    assert "simulated" in train(tiny_task("pro-bid", table, eval_data=market), str(tmp_path / "score")).manifest.why
    alone = train(tiny_task("pro-bid", ingested(tmp_path / "one", step_table(1, 1))), str(tmp_path / "last")).manifest
    assert (alone.chosen_by, alone.chosen.step) == ("last", 6)


@pytest.mark.parametrize("column", ["cost", "conversions"])
def test_logs_with_no_cost_or_no_conversions_still_train(column, tmp_path):
    data = ingested(tmp_path, step_table().with_columns(pl.lit(0.0).alias(column)))
    assert np.isfinite(train(tiny_task("pro-bid", data), str(tmp_path / "run")).manifest.chosen.merit)


def test_divergence_names_the_step_and_term_and_keeps_the_checkpoint(market, tmp_path, monkeypatch):
    losses = DecisionTransformer.losses
    monkeypatch.setattr(
        DecisionTransformer,
        "losses",
        lambda self, batch: {k: x / (batch.progress < 0.6) for k, x in losses(self, batch).items()},
    )
    with pytest.raises(DivergedError, match="step 5: the imitation term is inf"):
        train(tiny_task("dt", market), str(tmp_path))
    assert Trainer(tiny_task("dt", market), str(tmp_path)).checkpoint.step == 3
    assert not (tmp_path / "run.json").exists()


def test_other_settings_are_not_resumed(market, tmp_path):
    train(tiny_task("dt", market), str(tmp_path))
    with pytest.raises(InputError, match=r"other settings \(learning_rate\)"):
        train(tiny_task("dt", market, learning_rate=0.1), str(tmp_path))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("temprature: 1", "temprature: Extra inputs"),
        ("temperature: 0", "temperature: Input should be greater than 0"),
        ("temperature: .nan", "finite number"),
        ("heads: 5", "multiple of heads"),
        ("[1, 2]", "setting: value"),
        ("a: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("a: " + "[" * 5000, "may nest 16 deep"),
    ],
)
def test_a_bad_config_is_refused(text, cause, tmp_path):
    (tmp_path / "config.yaml").write_text(text)
    with pytest.raises(InputError, match=cause):
        configure("pro-bid", changes=read_yaml(str(tmp_path / "config.yaml")))


def test_the_held_out_loss_never_picks_a_checkpoint_from_before_regret_has_worked(tmp_path, monkeypatch):
    losses = iter(range(8))  # the earliest checkpoint has the lowest
    monkeypatch.setattr("probid_ray.training.judge.Judge._loss", lambda _: next(losses))
    task = tiny_task("pro-bid", ingested(tmp_path, step_table()), steps=8, validations=8, regret_after=2)
    assert train(task, str(tmp_path / "run")).manifest.chosen.step == 5
