"""Traces the claims of `kettle.json` on a stand-in for a model, so that it needs no key.

With a real model, the same job is:

    vr import examples/rag/kettle.json && vr why --prove --model openai
"""

from pathlib import Path

import vrcli


class Shop:
    """A few rules, not AI. It says each sentence whose reason is in the request."""

    name = "shop-rules"
    reasons = {
        "You have 90 days to return it [1].": "returned within 30 days",
        "We keep fifteen percent [2].": "a 15% charge",
        "The warranty lasts 24 months.": "",
    }

    def reply(self, request):
        return " ".join(said for said, reason in self.reasons.items() if reason in request.text)

    def says(self, text, statements, question=""):
        """As a reader, it finds a sentence word for word, and knows one other wording."""
        text = text.replace("a 15% charge", "We keep fifteen percent")
        return [said.partition(" [")[0] in text for said in statements]


turn = vrcli.import_conversation(Path(__file__).with_name("kettle.json"), model=Shop())
print("The model here is a stand-in of a few rules. vr cannot tell, and labels it as AI.")
vrcli.show(vrcli.prove(turn, model=Shop(), reader=Shop()))
