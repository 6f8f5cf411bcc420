import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from probid_ray.market.draws import key_of, normals, uniforms
from probid_ray.market.state import PRICE, VOLUME, state_at
from probid_ray.market.traffic import draw_traffic
from tests import reference


@given(st.integers(0, 99), st.integers(0, 7))
def test_state_matches_the_plain_formulas_and_reads_no_future(seed, t):
    random = np.random.default_rng(seed)
    steps = random.random((1, 8, 9))
    steps[..., VOLUME] = random.integers(0, 3, 8)
    expected = reference.state(steps[0], 0.4, t)
    steps[0, t, PRICE:] = steps[0, t + 1 :] = np.nan
    np.testing.assert_allclose(state_at(steps, np.array([0.4]), t)[0], expected, rtol=1e-6)


def test_a_periods_p_is_the_same_by_step_and_by_advertiser():
    traffic = draw_traffic(key_of(1), 0.005, 3001)
    by_step = np.concatenate([traffic.p_at(t) for t in range(48)], axis=1)
    assert by_step.shape == (48, 3001)
    np.testing.assert_array_equal(by_step[7], traffic.p_of(7))


def test_draws_have_the_right_moments_and_streams_are_unrelated():
    first, second = normals(key_of("a"), 200_000), normals(key_of("b"), 200_000)
    np.testing.assert_allclose([first.mean(), first.std(), (first * second).mean()], [0, 1, 0], atol=0.008)


def test_the_generator_is_splitmix64_because_stored_periods_depend_on_it():
    assert uniforms(np.uint64(0), 1)[0] == ((0xE220A8397B1DCDAF >> 12) + 0.5) / 2**52  # its published first output
