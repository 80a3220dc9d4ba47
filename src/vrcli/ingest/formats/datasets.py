"""Evaluation data sets of a question, its contexts and an answer, as Ragas and its peers write."""

import ast
import csv
import io
import json
import re
import warnings
from collections.abc import Iterator
from itertools import islice
from typing import Any

from vrcli.ingest.blocks import evidence
from vrcli.ingest.messages import are_messages
from vrcli.ingest.parsing import (
    Records,
    Unreadable,
    Unrecognised,
    at,
    embedded,
    first,
    listed,
    word,
)
from vrcli.ingest.retrieved import DOCUMENT_TEXT, documents_of
from vrcli.ingest.steps import Step, moment, rebuilt, setup_of
from vrcli.models.wire.common import Json
from vrcli.session.messages import Message, Reply, Text, say

_COLUMNS = (
    ("user_input", "question", "questions", "query", "input", "request"),
    (
        *("retrieved_contexts", "retrieved_context", "retrieval_context", "retrievalcontext"),
        *("contexts", "documents", "context"),
    ),
    (
        *("response", "actual_output", "actualoutput", "generated_answer", "predicted_answers"),
        *("answer", "output"),
    ),
)
"""The names of the question, contexts and answer. Where a row has two, the earlier is meant."""
_ROWS = ("results", "data", "samples", "examples", "test_cases", "testCases")
_INSTRUCTION = say("system", "Answer the question from the context.")
_REBUILT = rebuilt(
    "a data set lacks the real one, so it is a short instruction, the contexts and the question"
)
_JOINED = r"(?m)(?:^[ \t]*\|.*\|[ \t]*$|\|\|+|[^|])+"
"""One of the texts that DeepEval joins with `|`. A Markdown table's rows and `||` stay whole."""
_STRING = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\"""", re.DOTALL)


def recognises(record: Any) -> bool:
    """Whether this is a row, a list of rows in a wrapper, or a table of columns."""
    return _fields(next(iter(first(record, *_ROWS, kind=list) or []), record)) is not None


def unpack(data: bytes) -> Records | None:
    """The rows of a CSV file, under a header that names the three columns."""
    encoding = json.detect_encoding(data)
    opening = data[:20_000].decode(encoding, "replace")
    header = None if opening.lstrip().startswith(("{", "[")) else _header(opening)
    if header is None:
        return None
    above, delimiter = header
    csv.field_size_limit(max(len(data), csv.field_size_limit()))
    try:
        lines = islice(io.StringIO(data.decode(encoding), newline=None), above, None)
        columns, *rows = csv.reader(lines, delimiter=delimiter, strict=True)
    except (UnicodeDecodeError, csv.Error) as error:
        raise Unreadable(f"it cannot be read as CSV ({error}). Save it as CSV in UTF-8") from None
    records: Records = []
    for number, row in enumerate(rows, above + 2):
        if any(cell.strip() for cell in row):
            if len(row) != len(columns):
                raise Unreadable(
                    f"row {number} has {len(row)} cells, and the header has {len(columns)}. "
                    "Export it again"
                )
            records.append((f"row {number}", dict(zip(columns, row, strict=True))))
    if not records:
        raise Unreadable("it has a header and no rows. Check the command that wrote it")
    return records


def _header(opening: str) -> tuple[int, str] | None:
    """How many lines, such as a title, are above the header, and what parts its cells."""
    for above, line in enumerate(islice(io.StringIO(opening, newline=None), 20)):
        for delimiter in ",;\t|":
            if _names(dict.fromkeys(next(csv.reader([line], delimiter=delimiter), []))):
                return above, delimiter
    return None


def steps(records: Records) -> Iterator[Step]:
    """A conversation of one turn for each row."""
    for place, record in records:
        with at(place):
            rows = list(_rows(record))
            for number, row in enumerate(rows, 1):
                with at(f"row {number}" if len(rows) > 1 else ""):
                    step = _step(row)
                step.group = f"{place} {number}"
                yield step


def _names(row: Json) -> list[str] | None:
    keys = {key.strip().lower().replace(" ", "_"): key for key in row}
    found = [next((keys[name] for name in names if name in keys), "") for names in _COLUMNS]
    return found if all(found) else None


def _fields(row: Any) -> tuple[Any, Any, Any] | None:
    """A row's question, contexts and answer. A logged request has these names too, and is none."""
    if not isinstance(row, dict) or not (names := _names(row)):
        return None
    if any(map(are_messages, row.values())):
        return None
    question, contexts, answer = (_column(row[name]) for name in names)
    texts = listed(question) + listed(answer)
    is_row = all(each is None or isinstance(each, (str, int, float)) for each in texts)
    return (question, contexts, answer) if is_row else None


def _column(cell: Any) -> Any:
    """By default, pandas writes a column as an object whose keys are the rows' numbers."""
    numbered = isinstance(cell, dict) and cell and all(map(str.isdecimal, cell))
    return list(cell.values()) if numbered else cell


def _rows(record: Any) -> Iterator[Any]:
    fields = _fields(record)
    if fields and isinstance(fields[0], list):
        for question, contexts, answer in zip(*fields, strict=True):
            yield {"question": question, "contexts": contexts, "answer": answer}
    else:
        yield from [record] if fields else first(record, *_ROWS, kind=list) or [record]


def _step(row: Any) -> Step:
    # A row whose call failed is written with no answer, and one that found nothing with no list.
    fields = _fields(row) or _fields({"context": None, "output": None} | row)
    if not fields or isinstance(fields[0], list) or fields[0] in (None, ""):
        raise Unrecognised("it has no question, as the other rows do")
    question, contexts, answer = fields
    given = [each for each in _contexts(contexts) if each not in ("", None)]
    found = documents_of([str(each) if isinstance(each, (int, float)) else each for each in given])
    empty = (each for each in given if isinstance(each, (dict, list)) and not documents_of([each]))
    if any(first(each, *DOCUMENT_TEXT, kind=str) is None for each in empty):
        raise Unrecognised("a context has no text under any name that vr knows")
    ids = _contexts(row.get("retrieved_context_ids"))
    if len(ids) == len(found):
        named = zip(found, ids, strict=True)
        found = tuple((text, name or str(id_)) for (text, name), id_ in named)
    parts = (*(evidence(text, "context", name) for text, name in found), Text(text=str(question)))
    said = "" if answer is None else str(next(iter(listed(answer)), ""))
    return Step(
        [_INSTRUCTION, Message(role="user", parts=parts)],
        Reply(message=say("assistant", said)) if said else None,
        setup_of({"model": word(row, "model", "model_name")}, [], "chat"),
        at=moment(row.get("timestamp")),
        notes=(_REBUILT,),
        retrieved=found,
    )


def _contexts(cell: Any) -> list[Any]:
    """A table's cell holds its list as JSON, as Python or NumPy prints one, or joined by `|`."""
    if not isinstance(cell, str) or isinstance(cell := embedded(cell), list):
        return listed(cell)
    if isinstance(cell, dict):
        return [cell if documents_of([cell]) else json.dumps(cell, ensure_ascii=False)]
    if not re.fullmatch(r"\s*\[[\s,]*\]\s*", _STRING.sub("", cell)):
        return [each.strip() for each in re.findall(_JOINED, cell)]
    with warnings.catch_warnings(action="ignore"):
        try:
            return [ast.literal_eval(each) for each in _STRING.findall(cell)]
        except SyntaxError:
            return [cell]
