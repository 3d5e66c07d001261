"""A loopback stand-in for webhooks, Slack and PagerDuty, which enforces their documented limits."""

import email.policy
import json
import socket
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aiosmtpd.controller import Controller

from tests.support.servers import free_port


@dataclass
class Call:
    path: str
    headers: dict
    raw: bytes

    @property
    def body(self):
        return json.loads(self.raw) if self.raw.startswith(b"{") else {}


def slack_refusal(body):
    blocks = body.get("blocks") or []
    texts = [block["text"]["text"] for block in blocks if block["type"] == "section"]
    buttons = [element for block in blocks for element in block.get("elements", ())]
    if len(body.get("text", "").encode()) > 4000:
        return "msg_too_long"
    if len(blocks) > 50 or any(not 0 < len(text) <= 3000 for text in texts) or len(buttons) > 25:
        return "invalid_blocks"
    return "msg_blocks_too_long" if len(json.dumps(blocks, ensure_ascii=False)) > 13_000 else None


def pagerduty_refuses(body):
    payload = body.get("payload", {})
    whole = 0 < len(payload.get("summary", "")) <= 1024 and payload.get("source")
    known = payload.get("severity") in ("critical", "error", "warning", "info")
    return len(body["dedup_key"]) > 255 or (body["event_action"] == "trigger" and not (whole and known))


class Receiver:
    """`fault` may answer a call with (status, body, headers), or with "drop" to take it and hang up."""

    def __init__(self):
        self.attempts = []
        self.accepted = []
        self.fault = lambda call: None
        self.socket_url = None
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                raw = self.rfile.read(int(self.headers.get("content-length") or 0))
                call = Call(self.path, {key.lower(): value for key, value in self.headers.items()}, raw)
                receiver.attempts.append(call)
                fault = receiver.fault(call)
                status, body, headers = fault if isinstance(fault, tuple) else receiver.take(call)
                if fault == "drop":
                    return
                answer = (body if isinstance(body, str) else json.dumps(body)).encode()
                self.send_response(status)
                for name, value in {
                    "content-type": "application/json",
                    "content-length": len(answer),
                    **headers,
                }.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(answer)

            do_GET = do_POST

            def log_message(self, *_):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.server.handle_error = lambda *_: None
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=[0.02], daemon=True).start()

    def take(self, call):
        if "conversations.history" in call.path:
            posts = [{"ts": "7.0", "metadata": post.get("metadata")} for post in self.bodies("/slack/chat.postMessage")]
            return 200, {"ok": True, "messages": posts}, {}
        if "apps.connections.open" in call.path:
            return 200, {"ok": True, "url": self.socket_url}, {}
        if call.path.startswith(("/slack/", "/incoming")) and (error := slack_refusal(call.body)):
            return (200, {"ok": False, "error": error}, {}) if "chat." in call.path else (400, "invalid_payload", {})
        if call.path.endswith("/v2/enqueue") and pagerduty_refuses(call.body):
            return 400, {"status": "invalid event"}, {}
        if len(call.raw) > 20_000 and not call.path.endswith("/v2/enqueue"):
            return 413, "too large", {}
        self.accepted.append(call)
        return 200, {"ok": True, "channel": "C1", "ts": f"{len(self.accepted)}.0"}, {}

    def bodies(self, path=""):
        return [call.body for call in self.accepted if call.path.startswith(path)]

    def events(self, path="/pager"):
        return [(body["type"], body["data"]["dataset"]) for body in self.bodies(path)]

    def close(self):
        with suppress(OSError):  # This wakes the server at once on Linux. Elsewhere its next poll does.
            self.server.socket.shutdown(socket.SHUT_RDWR)
        self.server.shutdown()
        self.server.server_close()


@contextmanager
def mail_server():
    """Yield the settings of a mail channel, and the list that its messages come into."""

    class Inbox(list):
        async def handle_DATA(self, server, session, envelope):
            self.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
            return "250 OK"

    (server := Controller(inbox := Inbox(), "127.0.0.1", port := free_port())).start()
    addresses = {"sender": "dq@example.com", "to": "team@example.com"}
    try:
        yield {"type": "email", "host": "127.0.0.1", "port": port, "security": "none", **addresses}, inbox
    finally:
        server.stop()
