"""Our decoder beside asyncua's, on generated messages; and on the same messages cut and altered."""

import contextlib
import random
import struct
import time
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from asyncua import ua
from asyncua.common.utils import Buffer
from asyncua.ua.ua_binary import struct_from_binary, struct_to_binary
from hypothesis import given, settings
from hypothesis import strategies as st

from pat_monitor.acquisition.samples import AxisRange, Curve
from pat_monitor.opcua import decoding

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
Type = ua.VariantType
times = st.integers(1, 4 * 10**15).map(lambda us: EPOCH + timedelta(microseconds=us))
texts = st.text(max_size=5)
node_ids = st.builds(ua.NodeId, st.integers(0, 70_000) | texts | st.uuids(), st.integers(0, 300))
statuses = st.sampled_from([0, 0x480, 0x0096_0000, 0x4000_0000, 0x808C_0000]).map(ua.StatusCode)
doubles = st.floats(allow_nan=False)
axes = st.builds(
    ua.AxisInformation, EURange=st.builds(ua.Range, doubles, doubles), AxisSteps=st.lists(doubles, max_size=3)
)
points = st.builds(ua.XVType, doubles, st.floats(width=32, allow_nan=False))
VALUES = {
    Type.Boolean: st.booleans(),
    **{
        Type(kind): st.integers(np.iinfo(code).min, np.iinfo(code).max)
        for kind, code in enumerate("bBhHiIqQ", start=2)
    },
    Type.Float: st.floats(width=32),
    Type.Double: st.floats(),
    Type.String: texts,
    Type.DateTime: times,
    Type.Guid: st.uuids(),
    Type.ByteString: st.binary(max_size=5),
    Type.XmlElement: texts.map(ua.XmlElement),
    Type.NodeId: node_ids,
    Type.ExpandedNodeId: st.builds(ua.ExpandedNodeId, st.integers(0, 70_000), NamespaceUri=st.just("urn:a")),
    Type.StatusCode: statuses,
    Type.QualifiedName: st.builds(ua.QualifiedName, texts, st.integers(0, 9)),
    Type.LocalizedText: texts.map(ua.LocalizedText),
    Type.ExtensionObject: axes | points | st.builds(ua.Range, doubles, doubles),
    Type.DataValue: doubles.map(lambda number: ua.DataValue(ua.Variant(number))),
    Type.Variant: doubles.map(ua.Variant),
    Type.DiagnosticInfo: st.builds(ua.DiagnosticInfo, AdditionalInfo=texts),
}


def variants(kind):
    if kind == Type.Null:
        return st.just(ua.Variant())
    one = VALUES[kind]
    arrays = st.lists(one, max_size=4) | st.lists(
        st.lists(one, min_size=3, max_size=3), min_size=2, max_size=2
    )
    if kind == Type.ExtensionObject:
        arrays |= st.lists(points, min_size=1, max_size=4)
    return (arrays if kind == Type.Variant else one | arrays).map(lambda value: ua.Variant(value, kind))


@st.composite
def data_values(draw, kind):
    source, picoseconds = draw(times), st.none() | st.integers(0, 9999)
    server = source + timedelta(microseconds=draw(st.integers(0, 10**7)))
    return ua.DataValue(
        draw(variants(kind)),
        draw(st.none() | statuses),
        SourceTimestamp=draw(st.sampled_from([source, None])),
        ServerTimestamp=draw(st.sampled_from([server, None])),
        SourcePicoseconds=draw(picoseconds),
        ServerPicoseconds=draw(picoseconds),
    )


def messages(values):
    """The same values as each kind of response, with our decoder and the way to its samples."""
    changes = [ua.MonitoredItemNotification(7, value) for value in values]
    notification = ua.NotificationMessage(5, EPOCH, [ua.DataChangeNotification(changes)])
    publish, republish = ua.PublishResponse(), ua.RepublishResponse(NotificationMessage=notification)
    publish.Parameters = ua.PublishResult(3, [4, 5], True, notification)
    history = ua.HistoryReadResponse(Results=[ua.HistoryReadResult(HistoryData=ua.HistoryData(values))])
    return [
        (struct_to_binary(publish), lambda data: decoding.publish_response(data).samples.get(7)),
        (struct_to_binary(republish), lambda data: decoding.republish_response(data).samples.get(7)),
        (struct_to_binary(ua.ReadResponse(Results=values)), lambda data: decoding.read_response(data)[1]),
        (struct_to_binary(history), lambda data: decoding.history_response(data)[2]),
    ]


def assert_agree(ours, theirs):
    if isinstance(theirs, ua.LocalizedText):
        assert ours == theirs.Text
    elif isinstance(theirs, ua.AxisInformation):
        ends = AxisRange(theirs.EURange.Low, theirs.EURange.High)
        np.testing.assert_equal(ours, theirs.AxisSteps or ends)
    elif isinstance(ours, Curve):
        assert list(zip(ours.x, ours.y, strict=True)) == [(point.X, point.Value) for point in theirs]
    else:
        np.testing.assert_equal(ours.tolist() if isinstance(ours, np.ndarray) else ours, theirs)


def microseconds(moment):
    return (moment - EPOCH) // timedelta(microseconds=1) if moment else 0


@pytest.mark.parametrize("kind", list(Type), ids=lambda kind: kind.name)
@settings(max_examples=12)
@given(data=st.data())
def test_the_decoder_agrees_with_asyncua(kind, data):
    encoded = messages(data.draw(st.lists(data_values(kind), min_size=2, max_size=3)))
    expected = struct_from_binary(ua.ReadResponse, Buffer(encoded[2][0])).Results
    for message, decode in encoded:
        for ours, theirs in zip(decode(message), expected, strict=True):
            assert_agree(ours.value, theirs.Value.Value)
            assert ours.code == (theirs.StatusCode.value if theirs.StatusCode else 0)
            assert ours.source_us == microseconds(theirs.SourceTimestamp)
            # asyncua's own order of picoseconds and server time can be told only by a source time.
            if theirs.SourceTimestamp or theirs.SourcePicoseconds is None:
                assert ours.server_us == microseconds(theirs.ServerTimestamp)


def test_picoseconds_in_the_order_of_the_specification_are_read_too():
    ticks = 116_444_736_000_000_000 + 17_000_000_000_000_000
    value = struct.pack("<BBdqHqH", 0x3D, 11, 2.5, ticks, 123, ticks + 50, 456)  # Part 6, 5.2.2.17
    empty = struct_to_binary(ua.ReadResponse())
    _, samples = decoding.read_response(empty[:-8] + struct.pack("<i", 2) + value * 2 + empty[-4:])
    assert samples == [(2.5, 0, 17 * 10**14, 17 * 10**14 + 5)] * 2


def test_a_timestamp_of_1601_is_missing():
    value = ua.DataValue(ua.Variant(1.0), SourceTimestamp=datetime(1601, 1, 1, tzinfo=UTC))
    message, decode = messages([value])[0]
    assert decode(message)[0].source_us == 0


@pytest.mark.parametrize("kind", list(Type), ids=lambda kind: kind.name)
@settings(max_examples=3)
@given(data=st.data())
def test_cut_and_altered_messages_give_only_clean_and_quick_errors(kind, data):
    chance = random.Random(kind.value)
    lengths = [struct.pack("<i", size) for size in (-1, -2, -(2**31), 2**31 - 1, 2**24)]
    for message, decode in messages(data.draw(st.lists(data_values(kind), min_size=1, max_size=3))):
        for _ in range(25):
            at = chance.randrange(len(message))
            patch = chance.choice([chance.randbytes(1), chance.choice(lengths)])
            for damaged in (message[:at], message[:at] + patch + message[at + len(patch) :]):
                began = time.process_time()
                with contextlib.suppress(decoding.DecodeError, ua.UaStatusCodeError):
                    decode(damaged)
                assert time.process_time() - began < 2


def test_an_array_that_is_cut_short_is_never_taken_for_a_shorter_one():
    message, decode = messages([ua.DataValue(ua.Variant([1.0] * 50, Type.Double), None)])[2]
    for end in range(len(message) - 4):
        with pytest.raises(decoding.DecodeError):
            decode(message[:end])


@pytest.mark.parametrize(
    "variant",
    [b"\x80" + struct.pack("<i", 2**31 - 1), b"\x18" * 100_000, b"\x19" + b"\x40" * 100_000],
    ids=["two billion nulls", "nested variants", "nested diagnostics"],
)
def test_a_small_message_can_t_ask_for_endless_work(variant):
    empty = struct_to_binary(ua.ReadResponse())
    with pytest.raises(decoding.DecodeError):
        decoding.read_response(empty[:-8] + struct.pack("<iB", 1, 1) + variant + empty[-4:])
