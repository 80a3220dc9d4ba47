"""The model calls among a trace's spans: each once, in order, with what was retrieved for it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from vrcli.ingest import bodies
from vrcli.ingest.blocks import result_of
from vrcli.ingest.messages import system_of
from vrcli.ingest.parsing import Unreadable, at, embedded
from vrcli.ingest.retrieved import Retrieved, documents_of
from vrcli.ingest.steps import Score, Step, gist, rebuilt
from vrcli.models.wire.common import Json
from vrcli.session.messages import Message

Kind = Literal["call", "agent", "tool", "retriever", ""]

_SLACK = 0.005
"""Seconds by which two instrumentors' clocks may differ."""
_FROM_EARLIER = rebuilt(
    "the trace lacks the whole request, so it is made of the earlier replies and the tool results, "
    "and anything else that the agent added is unknown"
)
_FROM_AGENT = rebuilt("the call's span has no system prompt, so its agent's is used")


@dataclass
class Span:
    """One timed piece of a trace: an OpenTelemetry span, an observation or a run."""

    id: str
    trace: str
    name: str = ""
    parent: str = ""
    start: float = 0
    end: float = 0
    kind: Kind = ""
    input: Any = None
    """What a tracing tool logged going in. OpenTelemetry has it among the attributes."""
    output: Any = None
    settings: Json = field(default_factory=dict)
    """The model, tools and parameters that a tracing tool logged beside the input."""
    facts: Json = field(default_factory=dict)
    """The usage that it logged beside the output."""
    attributes: Json = field(default_factory=dict)
    events: list[tuple[str, Json]] = field(default_factory=list)
    error: str = ""
    dropped: bool = False
    """The exporter says that it left attributes out."""
    scores: list[Score] = field(default_factory=list)
    """Those that were written beside it, which may be about another span or the whole trace."""
    tags: list[Any] = field(default_factory=list)
    envelope: Json = field(default_factory=dict)
    """On one span of each trace, the record that held them all."""

    @property
    def label(self) -> str:
        """What an error calls it."""
        return f"span {self.name[:60]!r} ({self.id[:40]})"

    def get(self, *keys: str) -> Any:
        """The first of these attributes that is not empty."""
        found = (self.attributes.get(key) for key in keys)
        return next((value for value in found if value not in (None, "", [])), None)

    def tree(self, prefix: str) -> Any:
        """The value at a key, whether it is JSON text or is spread over `prefix.0.role` keys."""
        if (whole := self.get(prefix)) is not None:
            value = embedded(whole)
            if isinstance(value, str) and value.lstrip().startswith(("[{", '{"')):
                raise Unreadable(
                    f"the JSON in {prefix} is truncated or not valid. Raise "
                    "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT and export the trace again"
                )
            return value
        items = self.attributes.items()
        return nested({k[len(prefix) + 1 :]: v for k, v in items if k.startswith(f"{prefix}.")})


def nested(flat: Json) -> Any:
    """`{"0.role": "user"}` as `[{"role": "user"}]`."""
    groups: dict[str, Json] = defaultdict(dict)
    tree: Json = {}
    for key, value in flat.items():
        head, dot, tail = key.partition(".")
        if dot:
            groups[head][tail] = value
        else:
            tree[head] = value
    tree = {head: nested(group) for head, group in groups.items()} | tree
    if tree and all(key.isdecimal() for key in tree):
        return [tree[key] for key in sorted(tree, key=int)]
    return tree or None


Reader = Callable[[Span], Step | None]
"""Reads one span's model call, or gives None if it holds nothing of what was said."""


def steps_of_spans(spans: list[Span], read: Reader, advice: str) -> Iterator[Step]:
    """A step for each model call. `advice` says how to record messages, if there are none."""
    spans = sorted(spans, key=lambda span: span.start)
    calls = _read([span for span in spans if span.kind == "call"], read)
    # An agent's span sums up its run, and serves only where the calls themselves say nothing.
    told = {span.trace for span, _ in calls}
    calls += _read([s for s in spans if s.kind == "agent" and s.trace not in told], read)
    if not calls:
        raise Unreadable(
            f"none of its {len(spans):,} spans holds a model's messages. {advice}, or use "
            "`vr record`"
        )
    steps = {id(span): step for span, step in _once(calls)}
    _give_feedback(spans, steps)
    agents = {(span.trace, span.id): span for span in spans if span.kind == "agent"}
    latest: dict[tuple[str, str], Step] = {}
    results: dict[tuple[str, str], list[Message]] = defaultdict(list)
    retrieved: dict[str, tuple[Retrieved, ...]] = defaultdict(tuple)
    for number, span in enumerate(spans):
        family = (span.trace, span.parent)
        with at(span.label):
            if span.kind == "tool":
                results[family].append(_result(span))
            elif span.kind == "retriever" and (found := _retrieved(span)):
                retrieved[span.trace] = tuple(dict.fromkeys(retrieved[span.trace] + found))
            if not (step := steps.get(id(span))):
                continue
            step.id, step.retrieved = step.id or f"{span.trace} {number}", retrieved[span.trace]
            _complete(step, latest.get(family), results.pop(family, []))
            if agent := agents.get(family):
                _instruct(step, agent)
        latest[family] = step
        yield step


def _give_feedback(spans: list[Span], steps: dict[int, Step]) -> None:
    """A score of one model call is that call's. Any other is for every call of its trace."""
    calls = {(span.trace, span.id) for span in spans if id(span) in steps}
    scores: dict[tuple[str, str | None], list[Score]] = defaultdict(list)
    tags: dict[str, dict[str, None]] = defaultdict(dict)
    for span in spans:
        tags[span.trace] |= {tag: None for tag in span.tags if tag and isinstance(tag, str)}
        for score in span.scores:
            own = score.span and (span.trace, score.span) in calls
            scores[span.trace, score.span if own else None].append(score)
    for span in spans:
        if step := steps.get(id(span)):
            step.trace, step.tags = span.trace, tuple(tags[span.trace])
            step.scores = (*scores[span.trace, None], *scores[span.trace, span.id])


def _read(spans: list[Span], read: Reader) -> list[tuple[Span, Step]]:
    found = []
    for span in spans:
        with at(span.label):
            if step := read(span):
                found.append((span, step))
    return found


def exact_request(span: Span) -> Json | None:
    """The body as it was sent, which OpenInference keeps beside a summary that may lack ids."""
    body = embedded(span.get("input.value") if span.input is None else span.input)
    return body if bodies.messages_key(body) and "model" in body else None


def _once(calls: list[tuple[Span, Step]]) -> list[tuple[Span, Step]]:
    """A framework's instrumentor and its SDK's both record a call, one span inside the other."""
    kept: list[tuple[Span, Step]] = []
    children = Counter((span.trace, span.parent) for span, _ in calls)
    by_reply: dict[object, int] = {}
    by_span: dict[tuple[str, str], int] = {}
    for span, step in calls:
        key = (gist(step.reply.message) if step.reply else None, len(step.error) > 0)
        place = by_reply.get(key)
        if place is None or not _same_call(kept[place], (span, step)):
            # A span's only child is the same call, even if each writes the reply in its own way.
            parent = (span.trace, span.parent)
            place = by_span.get(parent) if children[parent] == 1 else None
            if place is not None and not _same_request(kept[place][1], step):
                place = None
        if place is None:
            place = len(kept)
            kept.append((span, step))
        else:
            kept[place] = max(kept[place], (span, step), key=_fidelity)
        by_reply[key] = by_span[span.trace, span.id] = place
    return kept


def _same_request(one: Step, other: Step) -> bool:
    """Whether both were answered, and were asked the same."""
    asked = [list(map(gist, step.messages)) for step in (one, other)]
    return bool(one.reply and other.reply and asked[0]) and asked[0] == asked[1]


def _same_call(earlier: tuple[Span, Step], later: tuple[Span, Step]) -> bool:
    (one, first), (other, second) = earlier, later
    if first.id and first.id == second.id:
        return True
    asked = [[gist(each) for each in step.messages[-1:]] for step in (first, second)]
    alike = asked[0] == asked[1] or not all(asked) or one.trace == other.trace
    overlap = bool(one.start) and other.start < one.end and other.end <= one.end + _SLACK
    return other.parent == one.id or (one.name != other.name and overlap and alike)


def _fidelity(call: tuple[Span, Step]) -> tuple[bool, int, float]:
    span, step = call
    return exact_request(span) is not None, len(step.messages), span.start


def _retrieved(span: Span) -> tuple[Retrieved, ...]:
    """The list only helps to find sources in a prompt, so one that was cut short is passed over."""
    try:
        listed = span.tree("retrieval.documents") or span.tree("gen_ai.retrieval.documents")
    except Unreadable:
        return ()
    return documents_of(listed or span.output or span.get("output.value"))


def _result(span: Span) -> Message:
    output = span.get("gen_ai.tool.call.result", "gen_ai.output", "output.value")
    result = {
        "id": span.get("gen_ai.tool.call.id"),
        "name": span.get("gen_ai.tool.name", "tool.name"),
        "output": output if span.output is None else span.output,
        "is_error": bool(span.error),
    }
    return Message(role="tool", parts=(result_of(result, {}),))


def _complete(step: Step, before: Step | None, results: list[Message]) -> None:
    """Some agents record their first request, and after it only what is new, or nothing."""
    system = [message for message in step.messages if message.role == "system"]
    own = [message for message in step.messages if message.role != "system"]
    if step.previous or (own and own[0].role != "tool") or (system and not own):
        return
    if before and before.reply and (before.reply.message.tool_calls if own else results):
        system = system or [message for message in before.messages if message.role == "system"]
        step.messages, step.previous = system + (own or results), before.id
        step.notes += (_FROM_EARLIER,)
    elif not own:
        step.gap = "The trace holds this reply, but not its request."


def _instruct(step: Step, agent: Span) -> None:
    if all(message.role != "system" for message in step.messages):
        system = system_of(agent.tree("gen_ai.system_instructions"))
        step.messages[:0] = system
        step.notes += (_FROM_AGENT,) * len(system)
