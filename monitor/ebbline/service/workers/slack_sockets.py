"""Listens for Slack's button clicks over Socket Mode, which needs no public address."""

from collections.abc import Callable

from slack_sdk import WebClient
from slack_sdk.errors import SlackClientError
from slack_sdk.socket_mode import SocketModeClient
from slack_sdk.socket_mode.client import BaseSocketModeClient
from slack_sdk.socket_mode.request import SocketModeRequest
from slack_sdk.socket_mode.response import SocketModeResponse

from ebbline.alerting.incidents.slack_clicks import take_click
from ebbline.channels.slack import SlackChannel
from ebbline.common.errors import EbblineError
from ebbline.store.context import Context


class SlackSockets:
    def __init__(self, context: Callable[[], Context]) -> None:
        self.context = context
        self.clients: dict[tuple[str, str], SocketModeClient] = {}

    def keep_open(self) -> None:
        """Keep one connection open for each app in the config. The client reconnects by itself."""
        slack = [spec for spec in self.context().config.channels.values() if isinstance(spec, SlackChannel)]
        wanted = {(spec.app_token.get_secret_value(), spec.base_url) for spec in slack if spec.app_token}
        for key in self.clients.keys() - wanted:
            self.clients.pop(key).close()
        for token, base_url in wanted - self.clients.keys():
            client = SocketModeClient(token, web_client=WebClient(base_url=base_url.rstrip("/") + "/"), concurrency=2)
            client.socket_mode_request_listeners.append(self._answer)
            try:
                client.connect()
            except (SlackClientError, OSError) as error:
                client.close()
                raise EbblineError(f"Slack's Socket Mode cannot be reached: {error}") from None
            self.clients[token, base_url] = client

    def _answer(self, client: BaseSocketModeClient, request: SocketModeRequest) -> None:
        take_click(self.context(), request.payload)
        client.send_socket_mode_response(SocketModeResponse(request.envelope_id))

    def close(self) -> None:
        for client in self.clients.values():
            client.close()
