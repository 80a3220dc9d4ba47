"""Draws report.png from a made-up shop and a scripted model. Needs Playwright and Chromium."""

import re
import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

import vrcli

DAYS = "Any kettle may be returned within 30 days of delivery."
FEE = "Opened appliances carry a 15% restocking charge."
FILES = {
    "returns.md": f"We want you to be happy with what you buy. {DAYS} Please keep the box.",
    "fees-2026.pdf": "Fees are reviewed every January. Delivery and collection are free.",
    "ops-manual-2019.docx": "This manual is for warehouse staff. Inspect each parcel on the day "
    f"that it arrives. {FEE} Log the serial number before you shelve it.",
}
QUESTION = "I have opened my new kettle. Can I still return it?"
ANSWER = {
    "You can return the kettle within **30 days** of delivery [1].": DAYS,
    "Because it has been opened, we keep **25%** of the price [3].": FEE,
    "If you would rather keep it, the warranty runs for 24 months.": "",
}


class Shop:
    """Says each sentence whose fact is in the request, and reads a statement by its numbers."""

    name = "scripted-shop"

    def reply(self, request: vrcli.Request) -> str:
        return "\n\n".join(said for said, fact in ANSWER.items() if fact in request.text)

    def says(self, text: str, statements: list[str], question: str = "") -> list[bool | None]:
        return [all(n in text for n in re.findall(r"\d\d", each)) for each in statements]


def main() -> None:
    documents = "\n".join(f'<document source="{n}">{text}</document>' for n, text in FILES.items())
    messages = [
        {"role": "user", "content": f"{documents}\n\n{QUESTION}"},
        {"role": "assistant", "content": "\n\n".join(ANSWER)},
    ]
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as driver:
        sessions, file = Path(folder, "sessions"), Path(folder, "report.html")
        turn = vrcli.import_conversation(
            messages, model=f"python:{Shop.name}", name="kettle", sessions=sessions
        )
        vrcli.report(vrcli.prove(turn, model=Shop(), reader=Shop()), output=file)
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1120, "height": 900}, device_scale_factor=1.5)
        page.goto(file.as_uri())
        bottom = page.evaluate("document.querySelector('.hero').getBoundingClientRect().bottom")
        clip = {"x": 0, "y": 0, "width": 1120, "height": bottom + 10}
        page.screenshot(path=Path(__file__).with_suffix(".png"), clip=clip)


if __name__ == "__main__":
    main()
