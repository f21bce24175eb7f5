"""Frozen values: kinds, configurations, roles, offers, the record and the reply."""
