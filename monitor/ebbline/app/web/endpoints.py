"""The endpoints that take no token: the probes, and Slack, which signs its requests."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import parse_qs

from fastapi import APIRouter, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import GaugeMetricFamily
from slack_sdk.signature import SignatureVerifier

from ebbline.alerting.incidents.slack_clicks import take_click
from ebbline.app.web.access import Current
from ebbline.channels.slack import SlackChannel
from ebbline.common.errors import StoreUnavailable
from ebbline.service.health import gauges, stalls
from ebbline.store.context import Context

router = APIRouter()


@router.get("/healthz")
def health(context: Current) -> Response:
    """200 while work is being done, and 503 with the reasons when it is not."""
    try:
        with context.store.read() as db:
            problems = stalls(db, context)
    except StoreUnavailable:
        problems = ["the store cannot be reached"]
    return JSONResponse({"status": "stalled" if problems else "ok", "problems": problems}, 503 if problems else 200)


@dataclass
class _GaugeCollector:
    context: Context

    def collect(self) -> Iterator[GaugeMetricFamily]:
        with self.context.store.read() as db:
            for gauge in gauges(db, self.context):
                labels = [gauge.label] if gauge.label else []
                family = GaugeMetricFamily(f"ebbline_{gauge.name}", gauge.help, labels=labels)
                for label, value in gauge.values.items():
                    family.add_metric([label], value)
                yield family


@router.get("/metrics")
def metrics(context: Current) -> Response:
    return Response(generate_latest(_GaugeCollector(context)), media_type=CONTENT_TYPE_PLAIN_0_0_4)


@router.post("/slack/actions", include_in_schema=False)
async def slack_action(request: Request, context: Current) -> Response:
    body = await request.body()
    if not _is_signed_by_slack(context, body, dict(request.headers)):
        raise HTTPException(401, "The signature is wrong, or too old.")
    try:
        payload = json.loads(parse_qs(body.decode())["payload"][0])
    except (KeyError, ValueError):
        raise HTTPException(400, "There is no payload.") from None
    await run_in_threadpool(take_click, context, payload)
    return Response()


def _is_signed_by_slack(context: Context, body: bytes, headers: dict[str, str]) -> bool:
    for channel in context.config.channels.values():
        if isinstance(channel, SlackChannel) and channel.signing_secret:
            with suppress(ValueError, TypeError):
                if SignatureVerifier(channel.signing_secret.get_secret_value()).is_valid_request(body, headers):
                    return True
    return False
