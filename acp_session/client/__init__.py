"""Agents, sessions and turns: a few state machines that carry out decisions on a connection."""
