"""Scripted models and hand-built sessions, for tests and benchmarks."""

import re
from pathlib import Path

from vrcli.experiments.experiment import Experiment
from vrcli.session import codec
from vrcli.session.messages import Message, Setup, Source, Text, ToolCall, ToolResult, say
from vrcli.session.schema import Turn, now
from vrcli.session.writer import Writer, new_session

HIKE = "Should I hike Mission Peak?"
MODELS = ["anthropic", "openai", "azure:mine", "compatible:local"]
VR = ["-m", "vrcli"]


def hiker(seen):
    """Calls every tool at once, then goes only if it reads of clear weather."""
    if seen.tools and not seen.results:
        return [(name, {"place": "Mission Peak"}) for name in seen.tools]
    return "GO. It is clear." if "mostly clear" in seen.text else "POSTPONE. I cannot tell."


class Literal:
    """A reader that finds a statement wherever a text has its numbers, or else all its words."""

    name = "literal"

    def __init__(self):
        self.asked = []

    def says(self, text, statements, question=""):
        self.asked.append((text, statements))

        def marks(each):
            each = re.sub(r"\[\d\]", "", each).lower()
            return set(re.findall(r"\d+", each) or re.findall(r"\w+", each))

        return [marks(each) <= set(re.findall(r"\d+|\w+", text.lower())) for each in statements]


def call(name, arguments="{}", call_id="c1", prose=""):
    return Message(
        role="assistant",
        parts=(
            *[Text(text=prose)] * bool(prose),
            ToolCall(id=call_id, name=name, arguments=arguments),
        ),
    )


def result(source, text, call_id="c1", items=()):
    """A tool message. `items` are the stretches of `text` that are sources of their own."""
    marks = tuple(
        Source(
            id=f"{source}[{n}]",
            provenance="imported",
            span=(text.index(item), text.index(item) + len(item)),
        )
        for n, item in enumerate(items, 1)
    )
    whole = Source(id=source, provenance="imported")
    return Message(
        role="tool",
        parts=(
            ToolResult(call_id=call_id, content=(Text(text=text, sources=marks),), source=whole),
        ),
    )


def session_of(messages, reply, outcome="choice:YES,NO", model="compatible:local", tools=()):
    session = new_session()
    writer = Writer(session)
    reply = say("assistant", reply) if isinstance(reply, str) else reply
    setup, request = writer.setup(Setup(tools=tuple(tools))), writer.messages(messages)
    turn = Turn(
        at=now(),
        model=model,
        status="complete",
        question=None,
        setup=setup,
        request=request,
        reply=writer.message(reply),
        answered_by="",
        outcome=outcome,
    )
    session.turns.append(turn)
    return session


def saved(session, name="case.json"):
    Path(name).write_bytes(codec.encode(session))
    return str(name)


def documents(count, model="compatible:local", words=1):
    """A turn that said YES after reading `count` documents, the nth of which says `fact-n.`."""
    items = [f"fact-{n}." + f" words{n}" * (words - 1) for n in range(1, count + 1)]
    found = result("doc", "\n".join(items), items=items)
    return session_of([say("user", "Approve?"), call("doc"), found], "YES", model=model)


def request_without(recorded, positions, carriers=False):
    """What a rerun sends when it drops the sources at these positions."""
    experiment = Experiment(recorded, "m", None)
    carried = experiment.carriers(positions).edits if carriers else ()
    arm = experiment.arm([*experiment.drop(positions), *carried])
    return experiment.editor.request(arm.variant)
