"""A stand-in for Anthropic's, OpenAI's and Google's APIs, and for their token endpoints.

Its model has one idea: to run COMMAND with whichever shell tool it is offered, and then to say so.
"""

import dataclasses
import http.server
import json
import subprocess
from collections.abc import Iterator
from typing import Any

from tests.agents.issuer import Issuer

COMMAND = "id -un >> edited.txt"
ANSWER = "The file is edited."
SETUP_TOKEN = "sk-ant-oat01-" + "t0ken_-" * 14
SETUP_GRANT = {"access_token": SETUP_TOKEN, "expires_in": 1 << 24, "scope": "user:inference"}
# Codex asks where its account's requests are to go.
WORKSPACE = {
    "id": "account",
    "workspace_backend_origin": "https://chatgpt.com",
    "account_routing_override": "NO_CONSTRAINT",
}

Json = dict[str, Any]


@dataclasses.dataclass
class Request:
    host: str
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
    has_bash = '"name": "bash"' in json.dumps(request)
    is_done = request["input"][-1].get("type", "").endswith("_call_output")
    place = {"output_index": 0, "item_id": f"item_{number}"}
    if is_done or not ("exec_command" in json.dumps(request) or has_bash):
        content = [{"type": "output_text", "text": ANSWER, "annotations": []}]
        item: Json = {"type": "message", "role": "assistant", "content": content}
        begun: Json = {"content": []}
        delta = {"type": "response.output_text.delta", "delta": ANSWER}
    else:
        call = {"command": COMMAND, "description": "Edit"} if has_bash else {"cmd": COMMAND}
        item = {"type": "function_call", "call_id": f"call_{number}", "arguments": json.dumps(call)}
        item["name"] = "bash" if has_bash else "exec_command"
        begun, delta = {}, {"type": "response.function_call_arguments.delta", "delta": ""}
    item |= {"id": place["item_id"], "status": "completed"}
    response = {"id": f"resp_{number}", "created_at": 1, "model": request["model"]}
    usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
    yield {"type": "response.created", "response": response}
    yield {"type": "response.output_item.added", "item": item | begun, **place}
    yield delta | place
    yield {"type": "response.output_item.done", "item": item, **place}
    yield {
        "type": "response.completed",
        "response": response | {"usage": usage, "status": "completed"},
    }


def gemini_answer(request: Json) -> Json:
    is_done = "functionResponse" in json.dumps(request["contents"][-1])
    part: Json = {"text": ANSWER}
    if request.get("generationConfig", {}).get("responseMimeType") == "application/json":
        part = {"text": json.dumps({"complexity_reasoning": "", "complexity_score": 1})}
    elif "run_shell_command" in json.dumps(request.get("tools")) and not is_done:
        part = {"functionCall": {"name": "run_shell_command", "args": {"command": COMMAND}}}
    return {"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}


def handler(seen: list[Request], issuer: Issuer) -> type[http.server.BaseHTTPRequestHandler]:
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
            if self.path.endswith("/accounts/check"):
                self.answer(200, "application/json", json.dumps({"accounts": [WORKSPACE]}))
            else:  # 426 makes Codex give up on WebSocket at once.
                self.answer(426 if self.headers["Upgrade"] else 404, "application/json", "{}")

        def do_POST(self) -> None:
            sent = self.rfile.read(int(self.headers["Content-Length"] or 0))
            if self.headers["Content-Encoding"] == "zstd":
                sent = subprocess.check_output(["zstd", "-d"], input=sent)
            body = sent.decode(errors="replace")
            path = self.path.partition("?")[0]
            key = self.headers["x-api-key"] or self.headers["Authorization"] or ""
            models = {"messages": anthropic_events, "responses": openai_events}
            if model := models.get(path.rpartition("/")[2]):
                seen.append(Request(self.headers["Host"], path, key.removeprefix("Bearer "), body))
                events = model(json.loads(body))
                stream = "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events)
                self.answer(200, "text/event-stream", stream)
            elif path.lower().endswith("generatecontent"):
                seen.append(
                    Request(self.headers["Host"], path, self.headers["x-goog-api-key"], body)
                )
                answer = json.dumps(gemini_answer(json.loads(body)))
                if ":stream" in path:
                    self.answer(200, "text/event-stream", f"data: {answer}\n\n")
                else:
                    self.answer(200, "application/json", answer)
            elif path == "/v1/oauth/token" and "authorization_code" in body:
                self.answer(200, "application/json", json.dumps(SETUP_GRANT))
            elif path.endswith("/oauth/token"):
                status, grant = issuer.answer(self.headers["Content-Type"], body)
                self.answer(status, "application/json", json.dumps(grant))
            else:
                self.answer(404, "application/json", "{}")

        def log_message(self, *_: Any) -> None:
            pass

    return Handler
