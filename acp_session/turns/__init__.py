"""A turn with no I/O: its stages and limits, what it has brought, its ledger and its verdict."""
