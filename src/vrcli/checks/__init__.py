"""`vr check`: suites, what their recordings rest on, and their expectations."""
