"""Writes the pages that are made from the code. A test fails when they are out of date."""

import ast
import inspect
import json
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import typer.main
from pydantic.json_schema import GenerateJsonSchema

from vrcli.cli.main import GROUPS, app
from vrcli.session.schema import Session

DOCS = Path(__file__).parent
MARK = "<!-- The rest is written by generate.py. -->\n"


def synopses(group, parent, names) -> Iterator[str]:
    """Some commands of a group, and any under them, each with its arguments and summary."""
    for name in names:
        command = group.get_command(parent, name)
        context = command.make_context(name, [], parent, resilient_parsing=True)
        arguments = [
            (each.metavar if each.required else f"[{each.metavar}]") + "..." * (each.nargs < 0)
            for each in command.params
            if each.param_type_name == "argument"
        ]
        usage = " ".join([context.command_path.removeprefix("vr "), *arguments])
        summary = " ".join(command.help.partition("\n\n")[0].split())
        if getattr(command, "invoke_without_command", True):
            yield f"{usage:<31}  {summary}"
        yield from synopses(command, context, getattr(command, "commands", ()))


def reference() -> str:
    root = typer.main.get_command(app)
    context = root.make_context("vr", [], resilient_parsing=True)
    groups = "\n\n".join("\n".join(synopses(root, context, names)) for names in GROUPS.values())
    return f"\n```text\n{groups}\n```\n"


def field_docstrings(model: type) -> Iterator[tuple[str, str]]:
    """The name and docstring of each field that has one, inherited fields first."""
    for owner in reversed(model.__mro__):
        if owner.__module__.startswith("vrcli."):
            body = ast.parse(inspect.getsource(owner)).body[0].body
            for field, after in pairwise(body):
                if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr):
                    yield field.target.id, " ".join(after.value.value.split())


class DescribedSchema(GenerateJsonSchema):
    """Describes fields by their docstrings. pydantic can too, but would read source at start-up."""

    def model_schema(self, schema):
        written = super().model_schema(schema)
        for name, text in field_docstrings(schema["cls"]):
            written["properties"][name]["description"] = text
        return written


def pages() -> dict[Path, str]:
    commands = DOCS / "commands.md"
    written = commands.read_text("utf-8").partition(MARK)[0]
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    schema |= Session.model_json_schema(schema_generator=DescribedSchema)
    return {
        commands: written + MARK + reference(),
        DOCS / "session.schema.json": json.dumps(schema, indent=1) + "\n",
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, "utf-8")
