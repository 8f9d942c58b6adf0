"""The table under "Corrections" in docs/trust.md. The error is 0.1: far out is 0.4, and a far move 0.3."""

import pytest
from pytest import approx

from pat_monitor.lab.confirmation import Confirmation

USUAL_Q, HIGH_Q = 0.5, 50.0  # the warning limit is 1


def after(state, surprise, move, q=USUAL_Q, **options):
    return state.after(surprise, move, error=0.1, q=q, q_limit=1.0, **options)


def agreeing(state, count):
    for _ in range(count):
        state = after(state, 0.02, 0.0)
    return state


SETTLED = agreeing(Confirmation(), 5)


@pytest.mark.parametrize(
    ("surprise", "move", "unconfirmed"),
    [(0.39, 0.35, False), (0.41, 0.35, True), (2.0, 0.29, False), (2.0, 0.31, True), (-2.0, -0.31, True)],
)
def test_a_far_move_on_a_value_far_out_is_unconfirmed(surprise, move, unconfirmed):
    assert after(SETTLED, surprise, move).unconfirmed == unconfirmed


def test_a_first_value_far_out_is_unconfirmed_and_two_alike_are_the_offset():
    assert after(Confirmation(), 2.0, 0.0).unconfirmed
    second = after(after(Confirmation(), 2.0, 1.0), 1.0, 0.9)
    assert (second.unconfirmed, second.step) == (False, 0)


@pytest.mark.parametrize(("second", "unconfirmed"), [(2.0, True), (-2.0, False)])
def test_two_doubted_values_count_if_they_lie_on_one_side(second, unconfirmed):
    assert after(after(SETTLED, 2.0, 0.0), second, 0.0).unconfirmed == unconfirmed


def test_a_value_that_bears_out_the_old_correction_settles_it():
    back = after(after(SETTLED, 2.0, 1.0), -1.0, -0.9)
    assert (back.unconfirmed, back.step) == (False, 0)


def test_a_value_that_is_not_independent_confirms_nothing():
    assert after(after(SETTLED, 2.0, 1.9), 0.1, 0.1, independent=False).unconfirmed


@pytest.mark.parametrize(
    ("first_q", "second_q", "step"),
    [(USUAL_Q, USUAL_Q, 2.0), (HIGH_Q, HIGH_Q, 0), (USUAL_Q, HIGH_Q, 2.0), (1.4, 1.4, 2.0), (0.1, 0.1, 2.0)],
)
def test_values_that_agree_on_a_move_are_a_step_unless_q_shows_it(first_q, second_q, step):
    state = after(after(SETTLED, 2.0, 1.9, first_q), 0.1, 0.1, second_q)
    assert (state.unconfirmed, state.step) == (False, approx(step))


def test_a_move_learned_at_an_odd_reading_is_no_step_when_a_normal_reading_agrees():
    moved = after(SETTLED, 2.0, 1.9, HIGH_Q)
    agreed = after(moved, 0.05, 0.02)
    assert (moved.unconfirmed, agreed.unconfirmed, agreed.step) == (True, False, 0)


def test_a_step_ends_by_approval_by_a_return_or_after_sixty_values():
    stepped = after(after(SETTLED, 2.0, 1.9), 0.1, 0.1)
    assert stepped.approved().step == 0
    assert after(after(stepped, -2.0, -1.9), -0.1, -0.1).step == 0
    assert (agreeing(stepped, 59).step, agreeing(stepped, 60).step) == (approx(2), 0)


def test_a_noisy_lab_widens_the_standard_error():
    noisy = Confirmation()
    for sign in (1, -1) * 6:
        noisy = after(noisy, 0.3 * sign, 0.0)
    assert not after(noisy, 1.5, 1.0).unconfirmed  # 4 * 0.3 / 0.6745 = 1.78
    assert after(noisy, 2.0, 1.5).unconfirmed
