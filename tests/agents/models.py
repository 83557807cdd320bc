"""A stand-in for Anthropic's and OpenAI's APIs, and for their token endpoints.

Its model has one idea: to run COMMAND with whichever shell tool it is offered, and then to say so.
"""

import base64
import dataclasses
import http.server
import json
from collections.abc import Iterator
from typing import Any

COMMAND = "id -un >> edited.txt"
ANSWER = "The file is edited."
SETUP_TOKEN = "sk-ant-oat01-" + "t0ken_-" * 14
REFRESH_TOKEN = "a-refresh-token"

Json = dict[str, Any]


@dataclasses.dataclass
class Request:
    path: str
    key: str
    body: str


def anthropic_events(request: Json) -> Iterator[Json]:
    tool = next((t["name"] for t in request.get("tools", []) if t["name"].lower() == "bash"), None)
    turn = [message for message in request["messages"] if message["role"] == "user"][-1]
    calls = tool and '"tool_result"' not in json.dumps(turn)
    usage = {"input_tokens": 1, "output_tokens": 1}
    number = len(request["messages"])
    message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "content": []}
    if calls:
        block: Json = {"type": "tool_use", "id": f"toolu_{number}", "name": tool, "input": {}}
        arguments = json.dumps({"command": COMMAND, "description": "Edit"})
        delta = {"type": "input_json_delta", "partial_json": arguments}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": ANSWER}
    yield {
        "type": "message_start",
        "message": message | {"model": request["model"], "usage": usage},
    }
    yield {"type": "content_block_start", "index": 0, "content_block": block}
    yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    stop = {"stop_reason": "tool_use" if calls else "end_turn"}
    yield {"type": "message_delta", "delta": stop, "usage": usage}
    yield {"type": "message_stop"}


def openai_events(request: Json) -> Iterator[Json]:
    number = len(request["input"])
    if request["input"][-1].get("type", "").endswith("_call_output"):
        content = [{"type": "output_text", "text": ANSWER}]
        item: Json = {"type": "message", "role": "assistant", "content": content}
    else:
        item = {"type": "function_call", "call_id": f"call_{number}", "name": "exec_command"}
        item["arguments"] = json.dumps({"cmd": COMMAND})
    yield {"type": "response.created", "response": {"id": f"resp_{number}"}}
    yield {"type": "response.output_item.done", "item": item}
    yield {"type": "response.completed", "response": {"id": f"resp_{number}"}}


def web_token(claims: Json) -> str:
    parts = [json.dumps({"alg": "none"}), json.dumps(claims), "signature"]
    return ".".join(base64.urlsafe_b64encode(part.encode()).decode().rstrip("=") for part in parts)


def token_grants() -> dict[str, Json]:
    account = {"chatgpt_account_id": "account", "chatgpt_plan_type": "plus"}
    signed = web_token({"exp": 1 << 32, "https://api.openai.com/auth": account})
    return {
        "/v1/oauth/token": {
            "access_token": SETUP_TOKEN,
            "expires_in": 1 << 24,
            "scope": "user:inference",
        },
        "/oauth/token": {
            "id_token": signed,
            "access_token": signed,
            "refresh_token": REFRESH_TOKEN,
        },
    }


def handler(seen: list[Request]) -> type[http.server.BaseHTTPRequestHandler]:
    """Appends to `seen` each request that it answers."""

    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def answer(self, status: int, kind: str, text: str) -> None:
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(text)))
            self.end_headers()
            self.wfile.write(text.encode())

        def do_GET(self) -> None:
            # 426 makes Codex give up on WebSocket at once.
            self.answer(426 if self.headers["Upgrade"] else 404, "application/json", "{}")

        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["Content-Length"] or 0)).decode(
                errors="replace"
            )
            path = self.path.partition("?")[0]
            key = self.headers["x-api-key"] or self.headers["Authorization"] or ""
            models = {"/v1/messages": anthropic_events, "/v1/responses": openai_events}
            if path in models:
                seen.append(Request(path, key.removeprefix("Bearer "), body))
                events = models[path](json.loads(body))
                stream = "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events)
                self.answer(200, "text/event-stream", stream)
            else:
                grant = token_grants().get(path)
                self.answer(200 if grant else 404, "application/json", json.dumps(grant or {}))

        def log_message(self, *_: Any) -> None:
            pass

    return Handler
