import numpy as np

from probid_ray.market.score import score
from probid_ray.studies import noisy
from probid_ray.studies.noisy import NoisyDataset
from tests.helpers import all_episodes


def changed(dataset, clean):
    return (all_episodes(dataset).action != all_episodes(clean).action).any(axis=1)


def test_noise_replaces_its_share_of_the_training_episodes_and_no_other(market):
    quarter, half = (changed(NoisyDataset(market, share), market) for share in (0.25, 0.5))
    train = market.split == "train"
    assert not half[~train].any()
    assert abs(quarter[train].mean() - 0.25) < 0.07 > abs(half[train].mean() - 0.5)
    assert half[quarter].all()
    assert len({one.manifest.fingerprint for one in (market, *(NoisyDataset(market, x) for x in (0.25, 0.5)))}) == 3


def test_a_noisy_episode_is_the_same_in_any_shard(market):
    dataset, some = NoisyDataset(market, 1.0), np.array([3, 50, 51, 200])
    np.testing.assert_array_equal(dataset.episodes(some).state, all_episodes(dataset).state[some])


def test_noisy_episodes_keep_their_budget_and_are_worse_than_an_undisturbed_replay(market, monkeypatch):
    def mean_score():
        episodes = NoisyDataset(market, 1.0).episodes(market.select("train"))
        cost = episodes.cost.sum(axis=1)
        assert (cost <= episodes.campaigns.budget * (1 + 1e-9)).all()
        return score(episodes.expected.sum(axis=1), cost, episodes.campaigns.cap).mean()

    disturbed = mean_score()
    monkeypatch.setattr(noisy, "DEVIATION", 0.0)
    assert disturbed < 0.9 * mean_score()
