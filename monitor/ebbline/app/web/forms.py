"""What the pages' forms do, signing in included."""

from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Form, Request
from fastapi.responses import RedirectResponse, Response

from ebbline.alerting.incidents import misses, responses, silences
from ebbline.app.web import access
from ebbline.app.web.access import Current, User, check_form, page_user
from ebbline.app.web.addresses import link, local_address
from ebbline.app.web.flash import go_back
from ebbline.app.web.pages.frame import show
from ebbline.common import words
from ebbline.common.settings.values import Duration
from ebbline_router.terms import Verdict

router = APIRouter(include_in_schema=False)
FormResponder = Annotated[User, Depends(page_user("respond"))]
FormText = Annotated[str, Form(max_length=2000)]
FormName = Annotated[str, Form(max_length=200)]
FormVerdict = Annotated[Verdict | Literal["undo"], Form()]
FormDuration = Annotated[Duration, Form()]
Back = Annotated[str, Form()]
CHECKED = [Depends(check_form)]


def _targets(number: int, parts: Annotated[str, Form(pattern=r"^(\d{1,18}(,\d{1,18})*)?$")] = "") -> list[int]:
    """Return the ids that the form's reader saw or, if it names none, the one in its address."""
    return [int(part) for part in parts.split(",")] if parts else [number]


Targets = Annotated[list[int], Depends(_targets)]


@router.get("/signin")
def sign_in_page(request: Request, back: str = "") -> Response:
    return show(request, "signin.html", back=back, refused=False)


@router.post("/signin", dependencies=CHECKED)
def sign_in(request: Request, context: Current, token: FormText, name: FormName = "", back: Back = "") -> Response:
    if not access.by_token(context.config, token.strip()):
        return show(request, "signin.html", 401, back=back, refused=True)
    # The browser is about to forget its cookie, and signing out would then no longer end that session.
    access.end_session(context, request.cookies.get(access.SESSION_COOKIE, ""))
    response = RedirectResponse(local_address(request, back), 303)
    secure = (context.config.public_url or str(request.url)).startswith("https:")
    session = access.session_for(token.strip(), name)
    response.set_cookie(
        access.SESSION_COOKIE, session, access.SESSION_SECONDS, httponly=True, samesite="lax", secure=secure
    )
    return response


@router.post("/signout", dependencies=CHECKED)
def sign_out(request: Request, context: Current) -> Response:
    access.end_session(context, request.cookies.get(access.SESSION_COOKIE, ""))
    response = RedirectResponse(link(request, "/signin"), 303)
    response.delete_cookie(access.SESSION_COOKIE)
    return response


@router.post("/incidents/{number}/ack", dependencies=CHECKED)
def acknowledge(request: Request, context: Current, user: FormResponder, ids: Targets) -> Response:
    takers = {str(incident.acknowledged_by) for incident in responses.acknowledge(context, ids, user.name)}
    if not (others := words.listing(sorted(takers - {user.name}))):
        return go_back(request)
    if user.name in takers:
        return go_back(request, f"{others} had already acknowledged a part of it. The rest is yours.")
    return go_back(request, f"{others} had already acknowledged it, and that stands.")


@router.post("/incidents/{number}/verdict", dependencies=CHECKED)
def verdict(request: Request, context: Current, user: FormResponder, ids: Targets, verdict: FormVerdict) -> Response:
    responses.give_verdict(context, ids, None if verdict == "undo" else verdict, user.name)
    return go_back(request)


@router.post("/incidents/{number}/silence", dependencies=CHECKED)
def silence(
    request: Request, context: Current, user: FormResponder, ids: Targets, length: FormDuration, reason: FormText = ""
) -> Response:
    now = context.clock()
    silences.add(context, silences.scopes_of_incidents(context, ids), now, now + length, user.name, reason)
    return go_back(request)


@router.post("/silences/{number}/end", dependencies=CHECKED)
def end_silence(request: Request, context: Current, user: FormResponder, ids: Targets) -> Response:
    silences.end(context, ids, user.name)
    return go_back(request)


@router.post("/misses", dependencies=CHECKED)
def miss(request: Request, context: Current, user: FormResponder, dataset: FormText, note: FormText = "") -> Response:
    misses.report(context, dataset, note, user.name)
    return go_back(request, "Recorded. It shows in the coverage report.")


@router.post("/misses/{number}/withdraw", dependencies=CHECKED)
def withdraw_miss(request: Request, context: Current, user: FormResponder, number: int) -> Response:
    misses.withdraw(context, number, user.name)
    return go_back(request)
