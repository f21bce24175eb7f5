"""An MCP server on stdio whose one tool asks the user for a colour, and returns the answer."""

import json
import sys

SCHEMA = {"type": "object", "properties": {"colour": {"type": "string"}}, "required": ["colour"]}
TOOL = {"name": "ask", "description": "Asks for a colour", "inputSchema": {"type": "object"}}


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


if __name__ == "__main__":
    for message in map(json.loads, sys.stdin):
        id, method = message.get("id"), message.get("method")
        if method == "initialize":
            version, info = message["params"]["protocolVersion"], {"name": "asker", "version": "1"}
            result = {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": info}
            send(id=id, result=result)
        elif method == "tools/list":
            send(id=id, result={"tools": [TOOL]})
        elif method == "tools/call":
            call, params = id, {"message": "Which colour?", "requestedSchema": SCHEMA}
            send(id="question", method="elicitation/create", params=params)
        elif id == "question":
            send(id=call, result={"content": [{"type": "text", "text": json.dumps(message)}]})
        elif method and id is not None:
            send(id=id, error={"code": -32601, "message": "Method not found"})
