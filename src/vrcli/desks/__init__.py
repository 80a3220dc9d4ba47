"""Desk files and their loader."""
