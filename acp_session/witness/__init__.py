"""Reads an agent's own log of its requests, which is what proves a turn."""
