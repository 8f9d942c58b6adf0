"""Which sampling time a lab node's value gets, in each order that a lab system may write them."""

from datetime import UTC, datetime

import pytest

from pat_monitor.config.lab_nodes import LabNodes
from pat_monitor.core.acquisition.lab_nodes import TIME, VALUE, LabEntries
from pat_monitor.core.acquisition.samples import BAD, Doubt, Moment, Sample
from pat_monitor.core.events import Delivery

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

    def write(self, at_s, role, value, code=0):
        self.wait(at_s - self.now_s)
        at_us = round((START_S + at_s) * 1e6)
        self.entries.take(role, [Sample(value, code, at_us, at_us)], Moment(self.now_s, at_us, 0))
        self.wait(0)

    def wait(self, seconds):
        self.now_s += max(0, seconds)
        self.entries.flush(self.out, Moment(self.now_s, 0, 0))

    def pairs(self):
        self.wait(60)
        return [(one.sampled_us / 1e6 - START_S, one.value) for one in self.out.lab_values]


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
    lab = Lab(timestamp_is_sampling_time=True)
    lab.write(100, ASSAY, 4.2)
    lab.reconnect()
    lab.write(900, ASSAY, 4.2)
    lab.write(950, ASSAY, None, BAD)
    lab.write(960, ASSAY, 4.2)
    assert lab.pairs() == [(100, 4.2)]


def test_the_last_sample_s_value_is_not_given_to_the_next_draw():
    lab = Lab(sampled_at="s=time")
    lab.write(100, ASSAY, 4.2)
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


def test_a_value_after_two_draws_is_left_out_with_a_reason():
    lab = started(sample_taken="s=taken")
    for at_s, raised in ((100, True), (105, False), (200, True), (205, False)):
        lab.write(at_s, TIME, raised)
    lab.write(300, ASSAY, 1)
    assert lab.pairs() == []
    assert "sampling time is not certain" in lab.entries.problem


def test_text_is_a_number_if_it_can_be_and_else_stays_text():
    lab = Lab(timestamp_is_sampling_time=True)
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
