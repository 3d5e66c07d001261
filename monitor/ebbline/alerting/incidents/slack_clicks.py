"""Takes a click on one of an alert's Slack buttons. A repeated click changes nothing."""

from concurrent.futures import ThreadPoolExecutor, wait

from ebbline.alerting.alerts.routing import route
from ebbline.alerting.incidents import responses
from ebbline.common.projections import Json
from ebbline.store.alerts import incident_ids_of
from ebbline.store.context import Context

ANSWER_WITHIN = 2.0  # seconds; Slack allows 3
_clicks = ThreadPoolExecutor(2)


def take_click(context: Context, payload: object) -> None:
    """Return once the click is stored, or in time for Slack if the store is busy. The message is edited later."""
    if isinstance(payload, dict) and payload.get("type") == "block_actions":
        stored = _clicks.submit(_store, context, payload)
        if wait([stored], ANSWER_WITHIN).done:
            stored.result()
        _clicks.submit(route, context)


def _store(context: Context, payload: Json) -> None:
    user = payload.get("user") or {}
    author = f"slack:{user.get('username') or user.get('id')}"
    for action in payload.get("actions") or ():
        with context.store.read() as db:
            numbers = incident_ids_of(db, str(action.get("value")))
        numbers = responses.with_folded(context, numbers)
        if action.get("action_id") == "ack":
            responses.acknowledge(context, numbers, author)
        elif action.get("action_id") in responses.VERDICTS:
            responses.give_verdict(context, numbers, action["action_id"], author)
