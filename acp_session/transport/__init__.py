"""The agent's process and pipes, framing, JSON-RPC and the recorder."""
