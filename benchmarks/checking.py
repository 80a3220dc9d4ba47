"""`vr check` over 10 to 10,000 recorded cases, each with three expectations.

The first 1,000 are recorded on the sample model, each with its own question. The rest are copies
of those under other names.
"""

import shutil
from functools import partial
from pathlib import Path

import vrcli
from timing import VR, command, scratch, seconds, table

RECORDED = 1000
CASE = """[[case]]
name = "case {number}"
desk = "trip"
question = "Should I hike Mission Peak with {party} friends?"
decision = "GO"
depends_on = ["weather"]
independent_of = ["crowd"]
"""


def suite(size: int) -> None:
    cases = (CASE.format(number=n, party=n % RECORDED) for n in range(size))
    Path("vr.toml").write_text("\n".join(cases))


def main() -> None:
    with scratch():
        suite(RECORDED)
        recording = seconds(partial(vrcli.check, record=True), 1)
        for number in range(RECORDED, 10 * RECORDED):
            shutil.copy(
                f"recordings/case-{number % RECORDED}.json", f"recordings/case-{number}.json"
            )
        rows = []
        for size in (10, 100, 1000, 10_000):
            suite(size)
            times = (seconds(work, 3) for work in (partial(command, VR, "check"), vrcli.check))
            rows.append([f"{size:,}", *(f"{each:.2f}" for each in times)])
        each = Path("recordings/case-1.json").stat().st_size
    table(["Cases", "CLI, s", "API, s"], rows)
    print(f"Recording {RECORDED:,} took {recording:.0f} s; one recording is {each / 1000:.0f} KB.")


if __name__ == "__main__":
    main()
