"""Sessions that the report's tests share."""

import html
import json
import re
from pathlib import Path

import vrcli
from scenarios import HIKE, call, documents, result, saved, session_of
from vrcli.records import replace
from vrcli.session.messages import say

HOSTILE = (
    "</script></style></title><script>window.ran=1</script>"
    "<img src=http://127.0.0.1:9/x onerror=window.ran=1>\"' autofocus onfocus=window.ran=1 "
    "{{ 7*7 }} [red]rich[/] =1+1 \x1b[31m\u202e"
)
AWKWARD_NAME = "it's $(touch made) \"><b>`x`; y"


def page(turn=None):
    vrcli.report(turn, output="page.html")
    return Path("page.html").read_text("utf-8")


def text(markup, section):
    inside = re.search(rf'(?s)<section id="{section}".*?</section>', markup)[0]
    return " ".join(html.unescape(re.sub("<[^>]*>", "", inside)).split())


def hike():
    """Three sources, a proof, a rerun without the weather, and a fork from that."""
    asked = vrcli.ask("trip", HIKE, session="hike")
    vrcli.prove(asked)
    vrcli.fork(vrcli.rerun(asked, without="weather"), name="rainless")
    return asked


DAYS, FEE = "Any kettle may be returned within 30 days.", "Opened appliances carry a 15% charge."
FILES = {
    "returns.md": f"We like our customers. {DAYS} Keep the box.",
    "fees-2026.pdf": "Fees are reviewed yearly. Delivery is free.",
    "ops-2019.docx": f"This manual is for staff. {FEE} Be polite.",
}
CLAIMS = {
    "You have 30 days to return it [1].": DAYS,
    "We keep 15% of the price [2].": FEE,
    "The warranty lasts 24 months.": "",
}
QUESTION, LOCAL = "Can I return my kettle?", "compatible:local"


def rag(answer, files=FILES, **options):
    chunks = "\n".join(f'<document source="{n}">{text}</document>' for n, text in files.items())
    asked = {"role": "user", "content": f"{chunks}\n\n{QUESTION}"}
    said = {"role": "assistant", "content": answer}
    return vrcli.import_conversation([asked, said], model=LOCAL, **options)


def kettle(provider):
    """Three traced claims: one rightly cited, one wrongly cited, and one from no source."""
    provider.respond = lambda seen: " ".join(c for c, fact in CLAIMS.items() if fact in seen.text)
    return vrcli.prove(rag(" ".join(CLAIMS)), model=LOCAL)


def agent(*results, question="Look it up.", then=()):
    """An imported run with one call for each result."""
    messages = [{"role": "user", "content": question}]
    for n, content in enumerate(results):
        function = {"name": "find", "arguments": json.dumps({"query": f"caf\u00e9 {n}"})}
        asks = {"id": f"c{n}", "type": "function", "function": function}
        messages.append({"role": "assistant", "tool_calls": [asks]})
        messages.append({"role": "tool", "tool_call_id": f"c{n}", "content": content})
    messages.append({"role": "assistant", "content": "YES"})
    messages += ({"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(then))
    return vrcli.import_conversation(messages, model=LOCAL, outcome="choice:YES,NO")


def hundred(provider):
    """A hundred documents, of which the 37th is proven to decide."""
    provider.respond = lambda seen: "YES" if "fact-37." in seen.text else "NO, it is missing."
    return vrcli.prove(saved(documents(100)), model="compatible:local")


def hostile(provider):
    """Hostile text as the question, a source, its name, the answer, a note and a what-if."""
    messages = [
        say("user", HOSTILE),
        call("page", HOSTILE),
        result("page", HOSTILE),
        call("other", call_id="c2"),
        result(AWKWARD_NAME, "plain", "c2"),
        call("third", call_id="c3"),
        result(HOSTILE, "plain", "c3"),
    ]
    session = session_of(messages, f"YES.\n\n{HOSTILE}")
    marks = {"notes": (HOSTILE,), "answered_by": HOSTILE, "decision": "YES", "question": 0}
    session.turns[0] = replace(session.turns[0], **marks)
    provider.respond = lambda seen: f"NO.\n\n{HOSTILE}"
    name = saved(session)
    vrcli.rerun(name, without="page", model="compatible:local")
    return name
