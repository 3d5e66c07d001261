"""Who is asking, what they may do, and whether the request really comes from them."""

import hmac
import os
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from ipaddress import ip_address
from typing import Annotated, get_args
from unicodedata import normalize
from urllib.parse import urlsplit

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from itsdangerous import BadSignature, URLSafeTimedSerializer

from ebbline.alerting.incidents.responses import login_name
from ebbline.common import secrets
from ebbline.config.model import Config
from ebbline.config.sections import Rights
from ebbline.store import tables as t
from ebbline.store.context import Context
from ebbline.store.records import EndedSession

SESSION_COOKIE, CSRF_COOKIE = "ebbline_session", "ebbline_csrf"
SESSION_SECONDS, SESSION_SALT = 14 * 86400, "session with id"
SHARED_TOKEN = "api-token"


class SignInNeeded(Exception):
    """Raised when a page is asked for by someone who is not signed in."""


@dataclass(frozen=True)
class User:
    name: str
    rights: Rights
    self_named: bool = False  # a shared token, or none, says nothing of who holds it
    is_reserved: Callable[[str], bool] = lambda _: False  # whether a name could pass for one that is vouched for

    def may(self, rights: Rights) -> bool:
        return get_args(Rights).index(self.rights) >= get_args(Rights).index(rights)

    def author(self, claimed: str | None) -> str:
        """Return the name for the record. Only a self-named user may claim one."""
        name = " ".join((claimed or "").split())
        if not (name and self.self_named):
            return self.name
        return f"{name} (shared token)" if self.is_reserved(name) else name


def context_of(request: Request) -> Context:
    context: Context = request.app.state.context()
    return context


Current = Annotated[Context, Depends(context_of)]


def tokens(config: Config) -> dict[str, User]:
    named = {entry.token.get_secret_value(): User(name, entry.rights) for name, entry in config.access.tokens.items()}
    if shared := os.environ.get("EBBLINE_API_TOKEN"):
        secrets.remember(shared)
        user = User(SHARED_TOKEN, "admin", self_named=True, is_reserved=partial(_is_reserved, config))
        named.setdefault(shared, user)
    return named


def _is_reserved(config: Config, name: str) -> bool:
    """Tell whether a token, Slack or a proxy could vouch for this name. A proxy could for any."""
    claimed, *named = (normalize("NFKC", text).casefold() for text in (name, *config.access.tokens))
    return bool(config.access.proxy) or claimed in named or claimed.startswith("slack:")


def is_protected(config: Config) -> bool:
    return bool(tokens(config) or config.access.proxy)


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def by_token(config: Config, given: str) -> User | None:
    matching = (user for token, user in tokens(config).items() if hmac.compare_digest(token.encode(), given.encode()))
    return next(matching, None)


def session_for(token: str, name: str) -> str:
    """Return a new session's cookie. The token itself signs it, so withdrawing a token ends its sessions."""
    return URLSafeTimedSerializer(token, SESSION_SALT).dumps([uuid.uuid4().hex, name])


def _read_session(config: Config, cookie: str) -> tuple[str, User] | None:
    for token, user in tokens(config).items():
        with suppress(BadSignature):
            session, name = URLSafeTimedSerializer(token, SESSION_SALT).loads(cookie, SESSION_SECONDS)
            return session, User(user.author(name), user.rights)
    return None


def _by_session(context: Context, cookie: str) -> User | None:
    if not (session := _read_session(context.config, cookie)):
        return None
    session_id, user = session
    with context.store.read() as db:
        return None if t.ended_sessions.last(db, id=session_id) else user


def end_session(context: Context, cookie: str) -> None:
    if session := _read_session(context.config, cookie):
        with context.store.write() as db:
            t.ended_sessions.put(db, [EndedSession(session[0], context.clock() + timedelta(seconds=SESSION_SECONDS))])


def _by_address(request: Request, config: Config) -> User | None:
    """Return whoever a trusted proxy names or, where nothing is protected, the person at this machine."""
    if not is_protected(config):
        # Another site's name can be made to point at 127.0.0.1, and its pages could then read ours.
        if not request.app.state.on_loopback or not is_loopback(request.url.hostname or ""):
            raise HTTPException(403, "Without a token or a trusted proxy, Ebbline answers only as localhost.")
        return User(login_name(), "admin", self_named=True)
    proxy = config.access.proxy
    if proxy and request.client and (name := request.headers.get(proxy.header, "").strip()):
        trusted = any(ip_address(request.client.host) in network for network in proxy.addresses)
        return User(name[:200], proxy.rights) if trusted else None
    return None


def _refuse_other_sites(request: Request, config: Config) -> None:
    our_hosts = {request.headers.get("host"), urlsplit(config.public_url or "").netloc or None} - {None}
    site, origin = request.headers.get("sec-fetch-site"), request.headers.get("origin")
    is_foreign = site not in ("same-origin", "none") if site else origin and urlsplit(origin).netloc not in our_hosts
    if is_foreign and request.method not in ("GET", "HEAD"):
        raise HTTPException(403, "The request comes from another site.")


def _permit(user: User, rights: Rights) -> User:
    if not user.may(rights):
        raise HTTPException(403, f"This needs the right `{rights}`, and {user.name} has `{user.rights}`.")
    return user


_Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


def api_user(rights: Rights) -> Callable[..., User]:
    """Return the dependency that guards a route of the API. A session's cookie does not count there."""

    def identify(request: Request, context: Current, bearer: _Bearer) -> User:
        _refuse_other_sites(request, context.config)
        user = (bearer and by_token(context.config, bearer.credentials)) or _by_address(request, context.config)
        if not user:
            raise HTTPException(401, "Send `Authorization: Bearer TOKEN`.", {"WWW-Authenticate": "Bearer"})
        return _permit(user, rights)

    return identify


async def check_form(request: Request, context: Current) -> None:
    """Refuse a form that does not repeat the CSRF cookie, which no other site can read."""
    _refuse_other_sites(request, context.config)
    request.state.form = await request.form()  # so that a refusal can lead back to it
    cookie, field = request.cookies.get(CSRF_COOKIE, ""), str(request.state.form.get("csrf", ""))
    if not cookie or not hmac.compare_digest(cookie.encode(), field.encode()):
        raise HTTPException(403, "The form has expired. Go back, reload the page, and try again.")


def visitor(request: Request) -> User | None:
    context = context_of(request)
    return _by_address(request, context.config) or _by_session(context, request.cookies.get(SESSION_COOKIE, ""))


def page_user(rights: Rights) -> Callable[..., User]:
    def identify(request: Request, context: Current, bearer: _Bearer) -> User:
        user = visitor(request) or (by_token(context.config, bearer.credentials) if bearer else None)
        if not user:
            raise SignInNeeded
        request.state.user = user
        return _permit(user, rights)

    return identify
