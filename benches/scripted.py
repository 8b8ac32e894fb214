"""A scripted model server on loopback, which speaks chat completions and the Responses API."""

import json
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise
from typing import Any

MODEL = "scripted"
Json = dict[str, Any]


@dataclass
class Request:
    raw: bytes
    body: Json
    arrived: float

    def tools(self) -> list[str]:
        return [tool.get("function", tool).get("name") for tool in self.body.get("tools") or []]

    def results(self) -> list[str]:
        items = self.body.get("messages") or self.body["input"]
        answers = (item for item in items if item.get("role") == "tool" or item.get("type") == "function_call_output")
        return [str(item.get("content") or item.get("output")) for item in answers]

    def task(self) -> str:
        return str(next(item["content"] for item in self.body["messages"] if item["role"] == "user")).split("\n")[0]


@dataclass
class Call:
    tool: str
    arguments: Json


@dataclass
class Fault:
    """An HTTP status, or without one a stream that breaks off."""

    status: int | None = None


Reply = str | Call | Fault


def bash(command: str) -> Call:
    return Call("bash", {"command": command})


def completion(request: Request, reply: str | Call) -> tuple[str, str]:
    """The content type and the body."""
    name, tokens = uuid.uuid4().hex, len(request.raw) // 4
    function = {"name": reply.tool, "arguments": json.dumps(reply.arguments)} if isinstance(reply, Call) else None
    if "input" in request.body:
        said = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": reply}]}
        item = {"type": "function_call", "call_id": name, **function} if function else said
        events: list[Json] = [
            {"type": "response.created", "response": {"id": name}},
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {"id": name}},
        ]
        return "text/event-stream", "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events)
    calls = [{"index": 0, "id": name[:12], "type": "function", "function": function}]
    message = {"role": "assistant", **({"content": "", "tool_calls": calls} if function else {"content": reply})}
    choice = {"index": 0, "finish_reason": "tool_calls" if function else "stop"}
    usage = {"prompt_tokens": tokens, "completion_tokens": 10, "total_tokens": tokens + 10}
    whole = {"id": name, "created": 0, "model": MODEL, "object": "chat.completion", "usage": usage}
    if not request.body.get("stream"):
        return "application/json", json.dumps(whole | {"choices": [choice | {"message": message}]})
    chunk = whole | {"object": "chat.completion.chunk", "choices": [choice | {"delta": message}]}
    return "text/event-stream", f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n"


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: "Engine"

    def log_message(self, format: str, *args: object) -> None:
        pass

    def answer(self, status: int, kind: str, body: str, missing: int = 0) -> None:
        self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        head = f"HTTP/1.1 {status} -\r\nContent-Type: {kind}\r\nContent-Length: {len(body) + missing}\r\n\r\n"
        self.wfile.write((head + body).encode())
        self.close_connection = missing > 0

    def do_GET(self) -> None:
        models = {"object": "list", "data": [{"id": MODEL, "object": "model", "max_model_len": 1_000_000}]}
        self.answer(200 if self.path.endswith(("/models", "/health")) else 404, "application/json", json.dumps(models))

    def do_POST(self) -> None:
        raw = self.rfile.read(int(self.headers["Content-Length"]))
        arrived = time.perf_counter()
        request = Request(raw, json.loads(raw), arrived)
        reply = self.server.script(request)
        if isinstance(reply, Fault):
            return self.answer(reply.status or 200, "text/event-stream", "", missing=reply.status is None)
        kind, body = completion(request, reply)
        self.server.times.append((arrived, time.perf_counter()))
        return self.answer(200, kind, body)


class Engine(ThreadingHTTPServer):
    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, script: Callable[[Request], Reply]) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.script, self.url = script, f"http://127.0.0.1:{self.server_port}/v1"
        #: When each request had arrived whole, and when its answer left.
        self.times: list[tuple[float, float]] = []
        threading.Thread(target=self.serve_forever, kwargs={"poll_interval": 0.1}, daemon=True).start()

    def handle_error(self, request: object, client_address: object) -> None:
        """Clients hang up when they are cancelled or killed."""

    def gaps(self) -> Iterator[float]:
        """For one client, the time from each answer to the next request."""
        return (later[0] - earlier[1] for earlier, later in pairwise(self.times))

    def server_close(self) -> None:
        self.shutdown()
        super().server_close()
