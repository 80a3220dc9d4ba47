"""`--shard I/N`: one share of a scan's sessions, or of a suite's cases."""

import re

from vrcli.errors import UsageError


def parse_shard(shard: str) -> slice:
    """The slice that takes every Nth item, from the Ith on."""
    match = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", shard)
    if not (match and 1 <= int(match[1]) <= int(match[2])):
        raise UsageError(f"--shard is I/N with I from 1 to N, as in 2/4, not {shard!r}.")
    return slice(int(match[1]) - 1, None, int(match[2]))
