"""What a tag looks like, for every pattern that has to find or skip one."""

import re

ATTRIBUTES = (
    r"""(?:[^<>=]*+(?:="[^"\n]{0,300}+"(?=[\s/>])|='[^'\n]{0,300}+'(?=[\s/>])|=)){0,32}+[^<>]*+"""
)
"""All between a tag's name and its `>`. A quoted value may hold `<` or `>`, as a title does.

The bounds keep a search linear in a text whose tags never close.
"""


def without_tags(text: str) -> str:
    """A text's words, one space apart."""
    return " ".join(re.sub(f"<{ATTRIBUTES}>", " ", text).split())
