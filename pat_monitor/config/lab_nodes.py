"""`[streams.NAME.lab.opcua]`: the nodes on which a lab reports."""

from typing import Self

from pydantic import Field, model_validator

from pat_monitor.config.fields import NodeId, Seconds, Section


class LabNodes(Section):
    """The nodes that hold lab values, and the one way in which their sampling time is found."""

    server: str | None = None  # None: the stream's
    values: dict[str, NodeId] = Field(min_length=1)  # by property
    sampled_at: NodeId | None = None
    sample_taken: NodeId | None = None
    timestamp_is_sampling_time: bool = False
    turnaround_s: Seconds | None = None  # the longest from a draw to its result

    @model_validator(mode="after")
    def _one_sampling_time(self) -> Self:
        if sum(map(bool, (self.sampled_at, self.sample_taken, self.timestamp_is_sampling_time))) != 1:
            raise ValueError(
                "say when samples are drawn, with exactly one of sampled_at (a node that holds the time), "
                "sample_taken (a tag raised at each draw) and timestamp_is_sampling_time = true; "
                "a lab node's own timestamp is usually the time of entry"
            )
        return self
