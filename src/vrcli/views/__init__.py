"""Renderings of API results."""
