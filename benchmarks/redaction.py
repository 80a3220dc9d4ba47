"""What the redactor misses, what it takes wrongly, and its CPU time.

    python benchmarks/redaction.py [FILE or FOLDER ...]

It lists all that it takes from the files, for you to judge. The default is Python's own library.
"""

import base64
import json
import random
import string
import sys
import time
from collections import Counter
from pathlib import Path

from timing import table
from vrcli.redaction import Redactor

ROOT = Path(__file__).parents[1]


def texts() -> dict[str, str]:
    rows = [{"id": f"order-{n}", "email": f"u{n}@example.com", "total": n} for n in range(500)]
    return {
        "Prose": (ROOT / "docs" / "desks.md").read_text(),
        "Code": (ROOT / "src" / "vrcli" / "models" / "caller.py").read_text(),
        "JSON": json.dumps(rows),
        "Base64": base64.b64encode(random.Random(0).randbytes(100_000)).decode(),
        "Nothing but secrets": "password=hunter22 ",
        "Nothing but near misses": "curl sk-a.sk-a. token: ://a:b -----BEGIN PRIVATE KEY----- @ ",
    }


LAYOUTS = {
    "A label with a space": ["API key: {}", "Secret access key = {}", "**Access token**: `{}`"],
    "The line above": ["Password:\n{}", "## API key\n\n```\n{}\n```", "password:\r\n  {}"],
    "A column": [
        "| user | password |\n|---|---|\n| ann | x |\n| bob | {} |",
        "user,api_key,role\nann,{},admin",
        "NAME    TOKEN\nci      {}",
    ],
    "SQL": [
        "CREATE USER app WITH PASSWORD '{}';",
        "ALTER USER 'app'@'%' IDENTIFIED BY '{}';",
        "INSERT INTO users (name, password) VALUES ('ann', '{}');",
    ],
    "A sentence": [
        "The password for the admin account is {}.",
        "Use {} as your API key.",
        "I changed the password to {} yesterday.",
    ],
    "Another language": [
        "Passwort: {}",
        "La contraseña del servidor es {}.",
        "密码是{}",
        "Пароль: {}",
    ],
}


def misses(redact: Redactor) -> None:
    """Each layout, plain and inside JSON, with 100 values of each kind."""
    chance, rows = random.Random(0), []
    seasons = ["Winter", "Summer", "dragon", "Monkey", "sunshine"]
    kinds = {
        "12 random": lambda: "".join(chance.choices(string.ascii_letters + string.digits, k=12)),
        "32 random": lambda: "".join(chance.choices(string.ascii_letters + string.digits, k=32)),
        "32 hex": lambda: chance.randbytes(16).hex(),
        "Word and number": lambda: f"{chance.choice(seasons)}{chance.randrange(10, 2030)}",
    }
    for name, layouts in LAYOUTS.items():
        row = [name]
        for make in kinds.values():
            cases = [(each.format(value := make()), value) for each in layouts for _ in range(100)]
            cases += [(json.dumps({"text": text}), value) for text, value in cases]
            row.append(f"{sum(value in redact(text) for text, value in cases) / len(cases):.0%}")
        rows.append(row)
    table(("Missed", *kinds), rows)


def taken(redact: Redactor, paths: list[Path]) -> None:
    """Each stretch that is redacted from these files, after what stands before it."""
    files = [each for path in paths for each in (path, *path.rglob("*")) if each.is_file()]
    found, size = Counter[str](), 0
    for file in files:
        text = file.read_text(errors="replace")
        size += len(text)
        for start, end, _ in redact._found(text):
            found[f"{text[max(0, start - 40) : start]!r} {text[start:end][:60]!r}"] += 1
    print(f"\n{found.total()} taken from {len(files)} files of {size / 1e6:.1f} MB")
    for line, times in found.items():
        print(f"{times:4}  {line}")


def main() -> None:
    redact, rows = Redactor(), []
    began = time.process_time()
    redact("A first text, with sk-an-ordinary-name and token=1 in it.")
    rows.append(("First use", f"{(time.process_time() - began) * 1000:.0f} ms"))
    for kind, text in texts().items():
        text = (text * (10**6 // len(text) + 1))[: 10**6]
        began = time.process_time()
        redact(text)
        rows.append((kind, f"{(time.process_time() - began) * 1000:.0f} ms"))
    table(("Text", "CPU"), rows)
    misses(redact)
    taken(
        redact, list(map(Path, sys.argv[1:])) or sorted(Path(json.__file__).parents[1].glob("*.py"))
    )


if __name__ == "__main__":
    main()
