"""The three wire formats, as pure functions on plain data. No SDK is imported here.

Each codec module has `PATH`, `encode` (a request to a body), `Fold` (stream events to a whole
reply body) and `decode` (a reply body to a `Reply`).
"""
