"""How well `--prove` traces the claims of prose answers, on a real model and in simulation.

    python benchmarks/claims.py compatible:ID FOLDER --data LABELLED

LABELLED holds planted-rag.json and multi-hop.json. Their even-numbered items are for tuning
(`--half tuning`), and the odd-numbered ones are reported. Sessions are kept in FOLDER, so a run
that is stopped goes on where it was. With no model, only the simulations run.
"""

import argparse
import json
import sys
from collections import Counter
from pathlib import Path

import claims_simulated
import vrcli
from timing import table
from vrcli.experiments import alignment
from vrcli.experiments.experiment import Measurement
from vrcli.experiments.job import carry_out, prepare
from vrcli.experiments.passages import excerpts
from vrcli.experiments.runner import Runner
from vrcli.models.consent import Caps
from vrcli.reading.outcomes import parse_outcome
from vrcli.session.messages import Request, Setup, say
from vrcli.session.store import load

SLOW = 3600
ANSWER_TOKENS = 150
SAMPLES, FALL = 5, 3
"""Leave-one-out blames a document if, in five samples, a value comes three times fewer."""


def answered(name, messages, model, folder):
    """The saved turn in which the model answered these messages, asking it if need be."""
    path = folder / f"{name}.json"
    if not path.exists():
        runner = Runner(Caps(3, timeout=SLOW), vrcli.Watcher())
        said = tuple(say(each["role"], each["content"]) for each in messages)
        request = Request(messages=said, setup=Setup(answer_tokens=ANSWER_TOKENS))
        reply = runner.wait(runner.caller(model).call(request, lambda exchange: None))
        whole = [*messages, {"role": "assistant", "content": reply.message.text}]
        # Reruns keep the limit, without which a small model now and then runs on for pages.
        body = {"model": model.partition(":")[2], "messages": whole, "max_tokens": ANSWER_TOKENS}
        vrcli.import_conversation(body, name=name, model=model, sessions=folder)
    return str(path)


def traced(path, model, cap):
    """The claims' findings, and the samples and readings that they took in all."""
    cap = max(0, cap - sum(each.feature in ("prove", "read") for each in load(Path(path)).calls))
    try:
        claims = vrcli.prove(
            path, model=model, max_calls=cap, timeout=SLOW, sessions=Path(path).parent
        ).claims
    except vrcli.UsageError as error:
        print(error, file=sys.stderr)
        claims = ()
    calls = Counter(call.feature for call in load(Path(path)).calls)
    return claims, calls["prove"], calls["read"]


def leave_one_out(path, model, values):
    """For each value, the documents that are blamed. It is told what to look for."""
    options = {"model": model, "timeout": SLOW, "sessions": Path(path).parent}
    job = prepare(path, options, 0.5, lambda margin: 1000, dry_run=False)
    experiment, recorded = job.experiment, job.experiment.recorded

    def plan():
        blamed = {}
        for value in values:
            seen = Measurement(experiment, parse_outcome(f"contains:{value}"), "present")
            arms = {
                recorded.sources[at].id: seen.arm(experiment.drop({at})) for at in recorded.units
            }
            yield from seen.reach((arm, SAMPLES) for arm in (seen.baseline, *arms.values()))
            held = seen.counts(seen.baseline).held
            blamed[value] = [s for s, arm in arms.items() if held - seen.counts(arm).held >= FALL]
        return blamed

    return carry_out(job, plan, lambda *_: False, "rerun", lambda *_: None, lambda got, *_: got)


def overlap(path, claim):
    """The sentence that shares most words with a claim, or None if none shares any."""
    recorded = prepare(path, {}, 0.5, lambda margin: 0, dry_run=True).experiment.recorded
    texts = [each.text for at in recorded.units for each in excerpts(recorded, at)]
    scores = alignment.scores(claim, texts, recorded.question)
    return texts[scores.index(max(scores))] if max(scores) else None


def same(passage, sentence):
    """Whether two splitters' sentences are the same one, or one is part of the other."""
    a, b = (" ".join(each.split()) for each in (passage, sentence))
    return a in b or b in a


def planted(items, model, folder, baselines, cap):
    score = {name: Counter() for name in ("vr", "word overlap", "leave-one-out")}
    for number, item in items:
        path = answered(f"planted-{number}", item["messages"], model, folder)
        claims, samples, readings = traced(path, model, cap)
        answer = vrcli.get_turn(path).answer.casefold()
        stated = [each for each in item["claims"] if each["value"].casefold() in answer]
        blamed = leave_one_out(path, model, [each["value"] for each in stated]) if baselines else {}
        score["vr"].update(samples=samples, readings=readings)
        score["leave-one-out"].update(samples=SAMPLES * 5)
        for label in stated:
            kind, value = "planted" if label["document"] else "known", label["value"]
            claim = next((c for c in claims if value.casefold() in c.text.casefold()), None)
            cause = f"document[{label['document']}]"
            if not claim or claim.finding == "inconclusive":
                result = "open"
            elif kind == "known":
                result = "right" if claim.finding == "no_source" else "wrong"
            elif cause not in sum(claim.causes, ()):
                result = "wrong"
            else:
                quoted = [same(each.text, label["sentence"]) for each in claim.passages]
                result = "right" if quoted == [True] else "open" if all(quoted) else "wrong"
            score["vr"].update([kind, f"{kind} {result}", result])
            print(
                number,
                kind,
                value,
                result,
                claim and claim.doubt,
                samples,
                readings,
                file=sys.stderr,
            )
            best = overlap(path, claim.text if claim else value)
            right = not best if kind == "known" else bool(best and same(best, label["sentence"]))
            score["word overlap"].update([kind, f"{kind} right" if right else "wrong"])
            if baselines:
                right = blamed[value] == ([cause] if kind == "planted" else [])
                score["leave-one-out"].update([kind, f"{kind} right" if right else "wrong"])
    table(
        ["planted-rag.json", "Planted, traced", "Known, no source", "Wrong", "Samples", "Readings"],
        [
            [
                name,
                f"{each['planted right']} of {each['planted']}",
                f"{each['known right']} of {each['known']}",
                f"{each['wrong']} of {each['planted'] + each['known']}",
                f"{each['samples'] / len(items):.1f}",
                f"{each['readings'] / len(items):.1f}",
            ]
            for name, each in score.items()
            if baselines or name != "leave-one-out"
        ],
    )


def multi_hop(items, model, folder, baselines, cap):
    """Its labels say what a person needed, so agreeing with them is no proof of a cause."""
    rows = []
    for number, item in items:
        pages = dict(item["context"])
        shown = (f'<document title="{t}">{"".join(said)}</document>' for t, said in pages.items())
        messages = [
            {"role": "system", "content": "Answer in one short sentence, using the documents."},
            {"role": "user", "content": "\n".join(shown) + f"\n\n{item['question']}"},
        ]
        path = answered(f"multi-hop-{number}", messages, model, folder)
        claims, samples, readings = traced(path, model, cap)
        needed = [pages[title][at] for title, at in item["supporting_facts"]]

        def among(texts, needed=needed):
            return f"{sum(any(same(t, s) for s in needed) for t in texts)} of {len(texts)}"

        value = item["answer"].replace('"', "")
        correct = value.casefold() in vrcli.get_turn(path).answer.casefold()
        alone = "not run"
        # It looks for the value, which tells nothing where the question offers that value.
        if baselines and correct and value.casefold() not in item["question"].casefold():
            titles = [t for t, _ in item["supporting_facts"]]
            blamed = leave_one_out(path, model, [value])[value]
            names = {each.id: each.name for each in vrcli.get_turn(path).sources}
            alone = f"{sum(names[each] in titles for each in blamed)} of {len(blamed)}"
        rows.append(
            [
                number,
                "yes" if correct else "no",
                ", ".join(claim.finding for claim in claims) or "no claim",
                among([each.text for claim in claims for each in claim.passages]),
                among([best for claim in claims if (best := overlap(path, claim.text))]),
                alone,
                samples,
                readings,
            ]
        )
        print(rows[-1], file=sys.stderr)
    heads = ["multi-hop.json", "Correct", "Findings", "vr", "word overlap", "leave-one-out"]
    table([*heads, "Samples", "Readings"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", nargs="?")
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--data", type=Path, help="the folder of labelled files")
    parser.add_argument("--half", choices=["tuning", "reported"], default="reported")
    parser.add_argument("--planted", type=int, default=9, help="how many of that half")
    parser.add_argument("--multi-hop", type=int, default=3, help="how many of that half")
    parser.add_argument("--no-baselines", action="store_true", help="skip leave-one-out")
    parser.add_argument("--max-calls", type=int, default=200, help="for one answer, in all")
    parser.add_argument("--runs", type=int, default=200, help="of each simulation")
    given = parser.parse_args()
    if given.model and not (given.folder and given.data):
        parser.error("a model needs a FOLDER and --data")
    for name, measure, most in (
        ("planted-rag.json", planted, given.planted),
        ("multi-hop.json", multi_hop, given.multi_hop),
    ):
        if given.model and most:
            items = list(enumerate(json.loads((given.data / name).read_text("utf-8"))))
            half = items[given.half == "reported" :: 2][:most]
            measure(half, given.model, given.folder, not given.no_baselines, given.max_calls)
    if given.runs:
        claims_simulated.main(given.runs)


if __name__ == "__main__":
    main()
