"""Agents, sessions and turns: the negotiation's steps carried out over a connection."""
