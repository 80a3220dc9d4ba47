"""What a retriever returned, out of whichever framework's objects a record has."""

from typing import Any

from vrcli.ingest.parsing import embedded, first, word

DOCUMENT_TEXT = ("page_content", "pageContent", "content", "text")
_NAME = ("source", "file_name", "filename", "file_path", "doc_uri", "url", "uri", "title", "name")

Retrieved = tuple[str, str]
"""A document's text, and its file, URL or title if the record has one."""


def documents_of(results: Any) -> tuple[Retrieved, ...]:
    """A retriever's results, whether they are texts or any framework's document objects."""
    results = embedded(results)
    results = first(results, "documents", "output", "nodes", kind=list) or results
    found = map(_document, results if isinstance(results, list) else [])
    return tuple(each for each in found if each[0].strip())


def _document(entry: Any) -> Retrieved:
    if isinstance(entry, str):
        return entry, ""
    if not isinstance(entry, dict):
        return "", ""
    entry = first(entry, "document", "kwargs", "node", kind=dict) or entry
    entry = {key.removeprefix("document."): value for key, value in entry.items()}
    about = embedded(first(entry, "metadata", "meta"))
    name = word(about, *_NAME) or word(entry, *_NAME, "doc_id", "id")
    return word(entry, *DOCUMENT_TEXT), name[:200]
