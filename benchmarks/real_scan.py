"""Fill a Phoenix project with a real model's answers, scored by whether they are right.

    VR_COMPATIBLE_URL=URL python benchmarks/real_scan.py ID PHOENIX_URL

It prints the commands that pull and scan them. Half of the requests get an outdated page in place
of the current one, and the other pages are drawn at random.
"""

import os
import sys
import time
from datetime import UTC, datetime
from random import Random

import httpx2

CURRENT = "returns.md", "Goods may be returned within 30 days."
OUTDATED = "returns-2019.md", "Goods may be returned within 14 days."
OTHERS = {
    "delivery.md": "Parcels arrive within 5 days.",
    "hours.md": "The shop is open from 9 to 6.",
    "warranty.md": "Faults are repaired for 2 years.",
    "gifts.md": "Gift wrapping is free.",
    "payment.md": "Refunds go back to the same card.",
}
GOODS = ["kettle", "lamp", "toaster", "rug", "chair", "radio", "fan", "clock"] * 2


def span(number, model, web):
    """One traced call, and whether its answer was right."""
    rng = Random(number)
    pages = [OUTDATED if number < len(GOODS) / 2 else CURRENT, *rng.sample([*OTHERS.items()], 2)]
    rng.shuffle(pages)
    asked = "".join(f'<doc source="{name}">{text}</doc>\n' for name, text in pages)
    messages = [
        {"role": "system", "content": "Answer in one short sentence."},
        {"role": "user", "content": f"{asked}\nHow long do I have to return my {GOODS[number]}?"},
    ]
    url = f"{os.environ['VR_COMPATIBLE_URL']}/chat/completions"
    answered = web.post(url, json={"model": model, "messages": messages}).json()
    reply, attributes = answered["choices"][0]["message"], {"llm.model_name": model}
    for side, said in (("input", messages), ("output", [reply])):
        for at, each in enumerate(said):
            for key in ("role", "content"):
                attributes[f"llm.{side}_messages.{at}.message.{key}"] = each[key]
    print(f"{[name for name, _ in pages]}: {reply['content']}", flush=True)
    return {
        "name": "chat",
        "context": {"trace_id": f"{number + 1:032x}", "span_id": f"{number + 1:016x}"},
        "span_kind": "LLM",
        **dict.fromkeys(("start_time", "end_time"), datetime.now(UTC).isoformat()),
        "status_code": "OK",
        "attributes": attributes,
    }, "30" in reply["content"]


def main(model, phoenix):
    with httpx2.Client(base_url=phoenix, trust_env=False, timeout=3600) as web:
        for number in range(len(GOODS)):
            traced, right = span(number, model, web)
            web.post("/v1/projects/shop/spans", json={"data": [traced]}).raise_for_status()
            score = {"span_id": traced["context"]["span_id"], "result": {"score": int(right)}}
            score |= {"name": "helpful", "annotator_kind": "CODE"}
            # Phoenix takes a span in before it has stored it.
            while web.post("/v1/span_annotations?sync=true", json={"data": [score]}).is_error:
                time.sleep(1)
        project = web.get("/v1/projects/shop").json()["data"]["id"]
    print(f"vr import {phoenix}/projects/{project}")
    print(f"vr scan --where 'helpful<0.5' --model compatible:{model}")


if __name__ == "__main__":
    main(*sys.argv[1:])
