"""mini-swe-agent's trajectories: messages, with its own bookkeeping on them and after them."""

from collections.abc import Iterator
from typing import Any

from vrcli.ingest import bodies
from vrcli.ingest.messages import read_messages
from vrcli.ingest.parsing import Records, at, first, rest, word
from vrcli.ingest.steps import Step, moment, setup_of


def recognises(record: Any) -> bool:
    """Whether this names its format as mini-swe-agent's. The oldest are plain lists of messages."""
    return word(record, "trajectory_format").startswith("mini-swe-agent")


def steps(records: Records) -> Iterator[Step]:
    """A conversation for each trajectory."""
    for place, run in records:
        with at(place):
            said = []
            for each in run["messages"]:
                if bodies.response_wire(each) == "responses":
                    said += each["output"]
                elif each.get("role") != "exit":
                    said.append(rest(each, {"extra", "provider_specific_fields"}))
            provider, _, model = word(run, "info/config/model/model_name").rpartition("/")
            settings = first(run, "info/config/model/model_kwargs", kind=dict) or {}
            times = (first(each, "extra/timestamp", "timestamp") for each in run["messages"])
            yield Step(
                read_messages(said),
                setup=setup_of(settings | {"model": model}, [], "chat"),
                provider=provider,
                group=place,
                at=next(filter(None, map(moment, times)), None),
            )
