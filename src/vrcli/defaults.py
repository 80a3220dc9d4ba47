"""The defaults that the commands, the Python API and suite files share."""

MAX_COST = 1.0
"""Dollars for one command."""
CONCURRENCY = 20
TIMEOUT = 90
"""Seconds for one model call, or for a whole turn at a desk."""
MAX_REQUESTS = 6
"""In one turn at a desk."""
MAX_TOKENS = 500
"""Of a desk's visible answer."""
