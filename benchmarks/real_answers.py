"""`--prove` on a real model's answers, where shared words mislead.

    python benchmarks/real_answers.py compatible:ID FOLDER [--development]

FOLDER keeps the sessions, so a second run pays only for what is new. A claim is right if just the
sentences that it needs are named, and wrong if any other is, or if `no_source` is said falsely.
Where just one of two sentences is named, ten plain reruns show whether the model needs the other.
"""

import argparse
import json
import os
import re
import tomllib
from collections import Counter
from pathlib import Path
from statistics import fmean

import httpx2

import vrcli
from vrcli.experiments.prove import MAX_CALLS as CAP
from vrcli.session.store import load

CASES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
TRIES = 4
"""Answers to ask for, until one answers every question as the case expects."""


def recorded(case: dict, model: str, path: Path) -> Path:
    """The file of a case's request and the model's answer to it."""
    if path.exists():
        return path
    rules = CASES["rules"]
    lines = [*CASES["system"], *([*rules[:2], case["rule"], *rules[2:]] if "rule" in case else [])]
    chunks = (
        f'<document source="{n}.md">{d}</document>' for n, d in enumerate(case["documents"], 1)
    )
    questions = (f"{n}. {each['asks']}" for n, each in enumerate(case["questions"], 1))
    asked = "\n".join([*chunks, "", CASES["task"], *questions])
    messages = [{"role": "system", "content": "\n".join(lines)}, {"role": "user", "content": asked}]
    request = {"model": model.partition(":")[2], "messages": messages, "max_tokens": 300}
    best, most = {}, -1
    for _ in range(TRIES):
        reply = ask(request)
        found = sum(bool(re.search(q["finds"], reply["content"])) for q in case["questions"])
        best, most = (reply, found) if found > most else (best, most)
        if most == len(case["questions"]):
            break
    path.write_text(json.dumps(request | {"messages": [*messages, best]}), "utf-8")
    return path


def paid(session: Path) -> Counter:
    return Counter(call.feature for call in load(session).calls if call.reply is not None)


def ask(request: dict) -> dict:
    url = f"{os.environ['VR_COMPATIBLE_URL']}/chat/completions"
    return httpx2.post(url, json=request, timeout=900).json()["choices"][0]["message"]


def without_the_other(path: Path, question: dict, named: list[str]) -> int:
    """How many of ten plain reruns give the answer without the sentence that was not named."""
    request = json.loads(path.read_text("utf-8"))
    system, user, _ = request["messages"]
    other = next(words for words in question["needs"] if words not in " ".join(named))
    text = re.sub(rf"[^.>]*{re.escape(other)}[^.<]*\.", "", user["content"], count=1)
    request["messages"] = [system, user | {"content": text}]
    return sum(bool(re.search(question["finds"], ask(request)["content"])) for _ in range(10))


def grade(question: dict, claim: object) -> str:
    if claim.finding == "no_source":
        return "wrong" if question["needs"] else "right"
    if claim.finding != "found":
        return "unsettled"
    named = [each.text for each in claim.passages]
    if not all(any(words in text for words in question["needs"]) for text in named):
        return "wrong"
    return "right" if all(words in " ".join(named) for words in question["needs"]) else "partly"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--development", action="store_true")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    tally, samples, readings, sessions = Counter(), [], [], args.folder / "sessions"
    for number, case in enumerate(CASES["case"], 1):
        if case.get("development", False) != args.development:
            continue
        saved = sessions / f"case-{number}.json"
        if not saved.exists():
            path = recorded(case, args.model, args.folder / saved.name)
            vrcli.import_conversation(path, sessions=sessions)
        # A run that resumes must not get a second cap, and the first proof stands.
        why, left = vrcli.why(str(saved)), CAP - paid(saved)["prove"] - paid(saved)["read"]
        if not why.proof:
            why = vrcli.prove(str(saved), model=args.model, timeout=900, max_calls=left)
        samples.append(paid(saved)["prove"])
        readings.append(paid(saved)["read"])
        print(f"\nCase {number}: {samples[-1]} samples and {readings[-1]} readings")
        for question in case["questions"]:
            claims = [each for each in why.claims if re.search(question["finds"], each.text)]
            stated = re.search(question["finds"], why.answer)
            result = grade(question, claims[-1]) if claims else "unsettled" if stated else "unsaid"
            tally[result] += 1
            named = [each.text for claim in claims[-1:] for each in claim.passages]
            if result == "partly":
                held = without_the_other(args.folder / saved.name, question, named)
                result += f" (it came in {held} of 10 without the other)"
            print(f"  {question['kind']}: {result} {named}", flush=True)
    print(f"\n{dict(tally)}; means of {fmean(samples):.1f} samples, {fmean(readings):.1f} readings")


if __name__ == "__main__":
    main()
