"""One turn as a self-contained HTML page."""
