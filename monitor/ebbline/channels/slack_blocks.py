"""Lays a message out as Slack blocks, inside Slack's limits, with users' text kept as text."""

import html
import re

from ebbline_router.message import QUERY, Event, Message, clip

MAX_TEXT = 2_900  # a section takes 3,000
MAX_TOTAL = 9_000  # Slack has refused blocks that add up to about 13,000
BUTTONS = {"real": "Real", "false-alarm": "False alarm", "expected": "Expected", "new-normal": "New normal"}
Block = dict[str, object]


def escaped(text: str, most: int = MAX_TEXT) -> str:
    return re.sub(r"&\w*…$", "…", clip(html.escape(text, quote=False), most))


def _section(text: str) -> Block:
    return {"type": "section", "text": {"type": "mrkdwn", "text": text, "verbatim": True}}


def _button(action: str, label: str, alert: str) -> Block:
    return {"type": "button", "action_id": action, "value": alert, "text": {"type": "plain_text", "text": label}}


def blocks(message: Message, buttons: bool) -> list[Block]:
    sections = message.sections()
    each = min(MAX_TOTAL // max(len(sections), 1), MAX_TEXT - 200)
    laid_out = [_section(f"*{escaped(message.title, 600)}*")]
    for heading, text in sections:
        fence = "```" if heading == QUERY else ""  # Slack would take a query's asterisks for bold
        laid_out.append(_section(f"*{escaped(heading, 120)}* {fence}{escaped(text, each)}{fence}"))
    if message.url:
        laid_out.append(_section(f"<{escaped(message.url)}|Open in Ebbline>"))
    if buttons and message.incidents:
        waits = message.event != Event.RESOLVED and any(item.status == "open" for item in message.incidents)
        actions = ({"ack": "Acknowledge"} if waits else {}) | (BUTTONS if message.kind == "incident" else {})
        if actions:
            elements = [_button(action, label, message.alert) for action, label in actions.items()]
            laid_out.append({"type": "actions", "elements": elements})
    return laid_out
