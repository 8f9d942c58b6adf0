"""Which sampling time a lab node's value gets, in each order that a lab system may write them."""

from datetime import UTC, datetime

import pytest

from pat_monitor.acquisition.events import Delivery
from pat_monitor.acquisition.lab_nodes import TIME, VALUE, LabEntries
from pat_monitor.acquisition.samples import BAD, UNCERTAIN, Doubt, Moment, Sample
from pat_monitor.config.lab_nodes import LabNodes

START_S = 1_800_000_000
ASSAY = VALUE + "assay"


def drawn(seconds):
    return datetime.fromtimestamp(START_S + seconds, UTC)


class Lab:
    def __init__(self, **timing):
        self.entries = LabEntries("s", LabNodes(values={"assay": "s=assay"}, **timing))
        self.out, self.now_s = Delivery(), 0.0
        self.reconnect()

    def reconnect(self):
        for role in (TIME, ASSAY):
            self.entries.interrupt(role, Doubt("down", True))
            self.entries.listen(role)

    def write(self, at_s, role, value, code=0, *, stamp_s=None, ahead_s=0):
        """`stamp_s` is when a found value was written, and `ahead_s` the error of the writer's clock."""
        self.wait(at_s - self.now_s)
        at_us = round((START_S + at_s) * 1e6)
        stamp_us = at_us if stamp_s is None else round((START_S + stamp_s) * 1e6)
        sample = Sample(value, code, stamp_us + ahead_s * 10**6, stamp_us)
        self.entries.take(role, [sample], Moment(self.now_s, at_us, 0))
        self.wait(0)

    def wait(self, seconds):
        self.now_s += max(0, seconds)
        self.entries.flush(self.out, Moment(self.now_s, 0, 0))

    def pairs(self):
        self.wait(60)
        return [(one.sampled_us / 1e6 - START_S, one.value) for one in self.out.lab_values if not one.doubt]

    def held(self):
        self.wait(60)
        return [one.value for one in self.out.lab_values if one.doubt]


def started(**timing):
    lab = Lab(**timing)
    lab.write(0, TIME, False if "sample_taken" in timing else None)
    lab.write(0, ASSAY, None)
    return lab


@pytest.mark.parametrize("time_written_s", [-3000, -0.5, 0, 0.5, 1.5])
def test_each_value_finds_its_sampling_time(time_written_s):
    lab = started(sampled_at="s=time")
    for n in (1, 2, 3):
        writes = [(4000 * n + time_written_s, TIME, drawn(4000 * n - 3000)), (4000 * n, ASSAY, n)]
        for write in sorted(writes, key=lambda write: write[0]):
            lab.write(*write)
    assert lab.pairs() == [(1000, 1), (5000, 2), (9000, 3)]


@pytest.mark.parametrize("found", [(None, None), (0.5, drawn(-3000))], ids=["empty nodes", "an old entry"])
def test_a_time_that_is_typed_some_seconds_after_its_value_is_waited_for(found):
    lab = Lab(sampled_at="s=time")
    lab.write(0, ASSAY, found[0])
    lab.write(10, TIME, found[1])
    for n in (1, 2, 3):
        lab.write(4000 * n, ASSAY, n)
        lab.write(4000 * n + 10, TIME, drawn(4000 * n - 3000))
    assert lab.pairs() == [(1000, 1), (5000, 2), (9000, 3)]


def test_a_second_value_for_one_time_corrects_the_first():
    lab = started(sampled_at="s=time")
    lab.write(100, TIME, drawn(10))
    lab.write(100, ASSAY, 42.0)
    lab.write(500, ASSAY, 4.2)
    assert lab.pairs() == [(10, 42), (10, 4.2)]


def test_equal_values_of_two_samples_are_two_values():
    lab = started(sampled_at="s=time")
    for at_s in (100, 200):
        lab.write(at_s, TIME, drawn(at_s - 50))
        lab.write(at_s, ASSAY, 4.2)
    assert lab.pairs() == [(50, 4.2), (150, 4.2)]


def test_a_value_stamped_anew_by_a_restarted_server_is_no_new_value():
    lab = started(timestamp_is_sampling_time=True)
    lab.write(100, ASSAY, 4.2)
    lab.reconnect()
    lab.write(900, ASSAY, 4.2)
    lab.write(950, ASSAY, None, BAD)
    lab.write(960, ASSAY, 4.2)
    assert lab.pairs() == [(100, 4.2)]


def test_the_last_sample_s_value_is_not_given_to_the_next_draw():
    lab = Lab(sampled_at="s=time", turnaround_s=3500.0)
    lab.write(100, TIME, drawn(-900), stamp_s=-900)
    lab.write(100, ASSAY, 4.2, stamp_s=50)
    lab.write(3000, TIME, drawn(3000))
    lab.write(6000, ASSAY, 4.3)
    assert lab.pairs() == [(3000, 4.3)]


def test_a_sample_taken_tag_dates_the_next_value():
    lab = started(sample_taken="s=taken")
    for n in (1, 2):
        lab.write(1000 * n, TIME, True)
        lab.write(1000 * n + 5, TIME, False)
        lab.write(1000 * n + 600, ASSAY, n)
    assert lab.pairs() == [(1000, 1), (2000, 2)]


def test_a_value_after_two_draws_is_held_back_with_a_reason():
    lab = started(sample_taken="s=taken")
    for at_s, raised in ((100, True), (105, False), (200, True), (205, False)):
        lab.write(at_s, TIME, raised)
    lab.write(300, ASSAY, 1)
    assert (lab.pairs(), lab.held()) == ([], [1])
    assert "several were waiting" in lab.entries.problem


def test_text_is_a_number_if_it_can_be_and_else_stays_text():
    lab = started(timestamp_is_sampling_time=True)
    for at_s, text in enumerate([" 4.25 ", "<0.05", ""], start=1):
        lab.write(at_s, ASSAY, text)
    assert [(one.value, one.text) for one in lab.out.lab_values] == [(4.25, ""), (None, "<0.05")]


def test_a_server_that_stamps_a_value_anew_each_second_does_not_give_it_to_the_next_draw():
    lab = started(sampled_at="s=time")
    lab.write(10, TIME, drawn(10))
    for at_s in range(100, 400):
        if at_s == 200:
            lab.write(at_s, TIME, drawn(200))
        lab.write(at_s, ASSAY, 1 if at_s < 300 else 2)
    assert set(lab.pairs()) == {(10, 1), (200, 2)}


AT_THE_DRAW = pytest.mark.parametrize("way", ["sampled_at", "sample_taken"])


def flow(way, delays_s, *, every_s=3600):
    """The writes of a lab whose result n, the number n, comes `delays_s[n - 1]` after draw n, or never."""
    writes = []
    for n, delay_s in enumerate(delays_s, start=1):
        at_s = n * every_s
        if way == "sampled_at":
            writes.append((at_s, TIME, drawn(at_s)))
        else:
            writes += [(at_s, TIME, True), (at_s + 5, TIME, False)]
        if delay_s is not None:
            writes.append((at_s + delay_s, ASSAY, n))
    return sorted(writes, key=lambda write: write[0])


def play(lab, writes, *, away=(0, 0), **clock):
    """Between the two times `away` nothing is seen, and then each node's last value is found."""
    for write in writes:
        if write[0] < away[0]:
            lab.write(*write)
    if away[1]:
        lab.reconnect()
        for role, (at_s, _, value) in {one[1]: one for one in writes if one[0] < away[1]}.items():
            lab.write(away[1], role, value, stamp_s=at_s)
    for at_s, role, value in writes:
        if at_s >= away[1]:
            lab.write(at_s, role, value, ahead_s=clock.get("time_ahead_s" if role == TIME else "ahead_s", 0))
    return lab


def taught(lab):
    """The numbers of the results that may teach, each of which must have its own draw."""
    pairs = lab.pairs()
    assert [value * 3600 for _, value in pairs] == [sampled_s for sampled_s, _ in pairs]
    return [value for _, value in pairs]


@AT_THE_DRAW
@pytest.mark.parametrize("delay_s", [3610, 5400, 7200, 9000])
@pytest.mark.parametrize("begins_s", [0, 12_000, 13_500])
def test_a_lab_that_is_always_behind_teaches_nothing_wrong(way, delay_s, begins_s):
    lab = Lab(**{way: "s=time"}) if begins_s else started(**{way: "s=time"})
    play(lab, flow(way, [delay_s] * 8), away=(0, begins_s))
    assert taught(lab) == []
    assert 8 in lab.held()
    assert "turnaround_s" in lab.entries.problem


@AT_THE_DRAW
def test_teaching_returns_once_the_lab_has_caught_up(way):
    lab = play(started(**{way: "s=time"}), flow(way, [600, 5000, 5000, 3000, 600, 600]))
    assert (taught(lab), lab.held(), lab.entries.problem) == ([1, 5, 6], [2, 3, 4], None)


@AT_THE_DRAW
@pytest.mark.parametrize(("turnaround_s", "expected"), [(None, [1]), (3000.0, [1, 3, 4])])
def test_a_draw_with_no_result_is_given_up_after_the_turnaround(way, turnaround_s, expected):
    lab = started(**{way: "s=time"}, turnaround_s=turnaround_s)
    assert taught(play(lab, flow(way, [600, None, 600, 600]))) == expected


@AT_THE_DRAW
@pytest.mark.parametrize("begins_s", [7500, 9000])
def test_with_a_turnaround_a_start_in_mid_flow_costs_one_value_at_most(way, begins_s):
    lab = Lab(**{way: "s=time"}, turnaround_s=3000.0)
    assert taught(play(lab, flow(way, [600] * 5), away=(0, begins_s))) == [3, 4, 5]


@AT_THE_DRAW
def test_a_lab_that_kept_up_teaches_again_after_an_outage_whose_loss_is_told(way):
    writes = flow(way, [600] * 6)
    lab = play(started(**{way: "s=time"}), writes[: len(writes) * 4 // 6], away=(6000, 16_000))
    assert "results may be missing" in lab.entries.problem
    play(lab, writes[len(writes) * 4 // 6 :])
    assert (taught(lab), lab.entries.problem) == ([1, 5, 6], None)


@AT_THE_DRAW
@pytest.mark.parametrize("ahead_s", [-3600, -900, 3600])
def test_the_value_node_may_have_another_clock_than_the_draws(way, ahead_s):
    lab = play(started(**{way: "s=time"}), flow(way, [600] * 3), ahead_s=ahead_s)
    assert taught(lab) == [1, 2, 3]
    assert [one.reported_us - one.sampled_us for one in lab.out.lab_values] == [600_000_000] * 3


def test_a_value_says_what_the_clock_of_its_draw_read():
    lab = started(sample_taken="s=taken")
    lab.write(100, TIME, True, ahead_s=3600)
    lab.write(700, ASSAY, 4.2, ahead_s=-50)
    lab.wait(1)
    assert [one.lab_clock_us / 1e6 - START_S for one in lab.out.lab_values] == [701 + 3600]


def test_an_old_entry_that_is_found_does_not_pass_for_a_slow_clock():
    lab = Lab(sampled_at="s=time")
    lab.write(9000, TIME, drawn(10), stamp_s=2000)
    lab.write(9000, ASSAY, 4.2, stamp_s=2000)
    assert [one.lab_clock_us / 1e6 - START_S for one in lab.out.lab_values] == [9000]
    assert lab.pairs() == [(10, 4.2)]


@pytest.mark.parametrize("way", ["sampled_at", "sample_taken", "timestamp_is_sampling_time"])
@pytest.mark.parametrize("default", [0.0, "0", 99.0])
def test_what_a_restarted_server_puts_in_a_node_is_no_result_but_an_entered_zero_is(way, default):
    lab = started(**{way: way == "timestamp_is_sampling_time" or "s=time"})
    idle = {"sampled_at": drawn(3600), "sample_taken": False}.get(way)
    writes = flow(way, [0 if idle is None else 600] * 2)
    play(lab, [write for write in writes if write[0] < 5000])
    lab.reconnect()
    lab.write(5100, TIME, idle, stamp_s=5000)
    lab.write(5100, ASSAY, default, stamp_s=5000)
    play(lab, [(at_s, role, 0.0 if role == ASSAY else new) for at_s, role, new in writes if at_s > 5000])
    assert lab.pairs() == [(3600, 1), (7200, 0)]
    # The value reported last stands.
    first = [one for one in lab.out.lab_values if one.sampled_us == lab.out.lab_values[0].sampled_us]
    assert all(one.reported_us < first[0].reported_us for one in first[1:])


def test_a_default_that_is_stamped_anew_at_each_scan_is_no_result():
    lab = Lab(timestamp_is_sampling_time=True)
    for at_s in range(100):
        lab.write(at_s, ASSAY, 0.0)
    assert (lab.pairs(), lab.held()) == ([], [])


def test_a_property_that_some_samples_lack_is_dated_by_the_time_written_with_another():
    lab = Lab(sampled_at="s=time")
    lab.entries = LabEntries("s", LabNodes(values={"assay": "s=a", "water": "s=w"}, sampled_at="s=time"))
    for role in TIME, ASSAY, VALUE + "water":
        lab.write(0, role, None)
    for n in (1, 2, 3):
        lab.write(4000 * n, TIME, drawn(4000 * n - 3000))
        lab.write(4000 * n, ASSAY, n)
    lab.write(12_600, VALUE + "water", 0.3)
    assert lab.pairs() == [(1000, 1), (5000, 2), (9000, 3), (9000, 0.3)]


@AT_THE_DRAW
@pytest.mark.parametrize(("delay_s", "expected"), [(600, [1, 2, 3]), (5400, [])])
def test_a_history_is_counted_like_live_changes(way, delay_s, expected):
    history = {TIME: [], ASSAY: []}
    for at_s, role, value in [(0, TIME, False), (0, ASSAY, 0.0), *flow(way, [delay_s] * 3)]:
        history[role].append(Sample(value, 0, *[(START_S + at_s) * 10**6] * 2))
    lab = Lab(**{way: "s=time"})
    lab.entries.expect_history()
    moment = Moment(0, (START_S + 20_000) * 10**6, 0)
    for role, samples in history.items():
        lab.entries.take(role, samples[-1:], moment)
    lab.entries.recall(history, moment)
    assert taught(lab) == expected
    assert len(lab.out.lab_values) == 3


def test_results_with_no_delay_keep_their_draws_through_an_outage():
    lab = play(started(sampled_at="s=time"), flow("sampled_at", [0] * 6), away=(4000, 12_000))
    assert taught(lab)[-2:] == [5, 6]


@AT_THE_DRAW
def test_a_lab_that_fell_behind_during_an_outage_is_not_taken_to_keep_up(way):
    lab = play(started(**{way: "s=time"}), flow(way, [600] * 2 + [5400] * 5), away=(9000, 17_000))
    assert taught(lab) == [1, 2]


@pytest.mark.parametrize("turnaround_s", [None, 30.0, 65.0])
@pytest.mark.parametrize("first_together", [False, True])
@pytest.mark.parametrize("later_s", [2.5, 4, 10, 29])
def test_a_quick_lab_may_write_the_time_seconds_after_the_value(later_s, first_together, turnaround_s):
    lab = started(sampled_at="s=time", turnaround_s=turnaround_s)
    for n in (1, 2, 3, 4):
        lab.write(60 * n, ASSAY, n)
        lab.write(60 * n + (0 if first_together and n == 1 else later_s), TIME, drawn(60 * n - 2))
        lab.wait(1)
    assert (lab.pairs(), lab.held()) == ([(58, 1), (118, 2), (178, 3), (238, 4)], [])


def test_a_property_that_the_last_sample_lacked_waits_for_its_time_too():
    lab = Lab(sampled_at="s=time")
    lab.entries = LabEntries("s", LabNodes(values={"assay": "s=a", "water": "s=w"}, sampled_at="s=time"))
    for role in TIME, ASSAY, VALUE + "water":
        lab.write(0, role, None)
    for at_s, role in (100, ASSAY), (200, VALUE + "water"):
        lab.write(at_s, role, at_s)
        lab.write(at_s + 4, TIME, drawn(at_s - 5))
    assert lab.pairs() == [(95, 100), (195, 200)]


@pytest.mark.parametrize(("typed_s", "expected"), [(0, [1, 2, 3]), (20, [])])
def test_a_result_just_before_the_next_draw_s_time_is_not_given_to_that_draw(typed_s, expected):
    lab = started(sampled_at="s=time")
    writes = flow("sampled_at", [3590 + typed_s] * 3 + [None])
    assert (
        taught(play(lab, [(at_s + typed_s * (role == TIME), role, new) for at_s, role, new in writes]))
        == expected
    )


@pytest.mark.parametrize("uncertain", [ASSAY, TIME])
def test_an_uncertain_value_or_time_is_held_back(uncertain):
    lab = started(sampled_at="s=time")
    for role, value in (TIME, drawn(10)), (ASSAY, 4.2):
        lab.write(100, role, value, UNCERTAIN * (role == uncertain))
    assert (lab.pairs(), lab.held()) == ([], [4.2])
    assert "Uncertain" in lab.entries.problem


def test_an_old_value_that_is_uncertain_for_a_while_is_not_the_next_draw_s():
    lab = play(started(sampled_at="s=time"), flow("sampled_at", [600, None]))
    for at_s, value, code in (7300, 1, UNCERTAIN), (7400, 1, 0), (7800, 2, 0):
        lab.write(at_s, ASSAY, value, code)
    assert (taught(lab), lab.held()) == ([1, 2], [])
