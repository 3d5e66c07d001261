"""What the pages' forms do, signing in included."""

import re
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Form, Request
from fastapi.responses import RedirectResponse, Response

from monitor.incidents import misses, responses, silences
from monitor.settings.values import Duration
from monitor.web import access
from monitor.web.access import Current, User, check_form, page_user
from monitor.web.pages import show
from router.terms import Verdict

router = APIRouter(include_in_schema=False)
Responder = Annotated[User, Depends(page_user("respond"))]
Words = Annotated[str, Form(max_length=2000)]
Back = Annotated[str, Form()]
CHECKED = [Depends(check_form)]


def _go(back: str) -> Response:
    """Only ever to a page of our own."""
    return RedirectResponse(back if re.fullmatch(r"/(?![/\\])[\x21-\x7e]*", back) else "/", 303)


@router.get("/signin")
def sign_in_page(request: Request, back: str = "/") -> Response:
    return show(request, "signin.html", back=back, refused=False)


@router.post("/signin", dependencies=CHECKED)
def sign_in(
    request: Request, context: Current, token: Words, name: Annotated[str, Form(max_length=200)] = "", back: Back = "/"
) -> Response:
    if not access.by_token(context.config, token.strip()):
        return show(request, "signin.html", 401, back=back, refused=True)
    response, secure = _go(back), (context.config.public_url or str(request.url)).startswith("https:")
    session = access.session_for(token.strip(), name)
    response.set_cookie(
        access.SESSION_COOKIE, session, access.SESSION_SECONDS, httponly=True, samesite="lax", secure=secure
    )
    return response


@router.post("/signout", dependencies=CHECKED)
def sign_out(request: Request, context: Current) -> Response:
    access.end_session(context, request.cookies.get(access.SESSION_COOKIE, ""))
    (response := _go("/signin")).delete_cookie(access.SESSION_COOKIE)
    return response


@router.post("/incidents/{number}/ack", dependencies=CHECKED)
def acknowledge(context: Current, user: Responder, number: int, back: Back = "/") -> Response:
    responses.acknowledge(context, [number], user.name)
    return _go(back)


@router.post("/incidents/{number}/verdict", dependencies=CHECKED)
def verdict(
    context: Current,
    user: Responder,
    number: int,
    verdict: Annotated[Verdict | Literal["undo"], Form()],
    back: Back = "/",
) -> Response:
    responses.give_verdict(context, [number], None if verdict == "undo" else verdict, user.name)
    return _go(back)


@router.post("/incidents/{number}/silence", dependencies=CHECKED)
def silence(
    context: Current, user: Responder, number: int, length: Annotated[Duration, Form()], reason: Words, back: Back = "/"
) -> Response:
    now = context.clock()
    silences.add(context, silences.scope_of_incident(context, number), now, now + length, user.name, reason)
    return _go(back)


@router.post("/silences/{number}/end", dependencies=CHECKED)
def end_silence(context: Current, user: Responder, number: int, back: Back = "/") -> Response:
    silences.end(context, number, user.name)
    return _go(back)


@router.post("/misses", dependencies=CHECKED)
def miss(context: Current, user: Responder, dataset: Words, note: Words) -> Response:
    misses.report(context, dataset, note, user.name)
    return _go("/reports/coverage#misses")
