"""Thin commands: parse, call the API, render."""
