"""The acp-session command."""
