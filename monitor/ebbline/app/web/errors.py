"""Words an error for whoever asked: as JSON, beside the form that caused it, or as a page."""

from contextlib import suppress

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse, Response
from starlette.exceptions import HTTPException

from ebbline.app.web.access import SignInNeeded, visitor
from ebbline.app.web.addresses import here, link, own_path
from ebbline.app.web.flash import go_back, posted
from ebbline.app.web.pages.frame import show
from ebbline.common.errors import EbblineError, NotFound, StoreUnavailable
from ebbline.common.secrets import scrub

HANDLED = (EbblineError, HTTPException, RequestValidationError, SignInNeeded)
FOR_PROGRAMS = ("/api/", "/slack/", "/metrics")
HEADINGS = {403: "Not allowed", 404: "Not found", 422: "That did not work", 503: "The store cannot be reached"}
NO_SUCH_PAGE = "There is no page at this address. It may have been cut short on its way here."
SESSION_ENDED = "Your session had ended, so that was not recorded. Please do it again once you are signed in."


def answer(request: Request, error: Exception) -> Response:
    if isinstance(error, SignInNeeded):
        if request.method == "GET":
            return RedirectResponse(link(request, "/signin", back=here(request)), 303)
        return go_back(request, SESSION_ENDED, True, by_way_of=link(request, "/signin", back=posted(request, "back")))
    if own_path(request).startswith(FOR_PROGRAMS):
        status, message = _for_programs(error)
        detail = scrub(message).encode(errors="replace").decode()
        return JSONResponse({"detail": detail}, status, getattr(error, "headers", None))
    status, message = _for_people(error)
    if posted(request, "form") and status != 403:
        return go_back(request, scrub(message), failed=True)
    with suppress(HTTPException, EbblineError):  # an address that no page has is still a place to search from
        request.state.user = getattr(request.state, "user", None) or visitor(request)
    return show(request, "error.html", status, heading=HEADINGS.get(status, f"Error {status}"), message=scrub(message))


def _for_programs(error: Exception) -> tuple[int, str]:
    if isinstance(error, HTTPException):
        return error.status_code, error.detail
    if isinstance(error, RequestValidationError):
        return 422, "; ".join(f"{'.'.join(map(str, entry['loc']))}: {entry['msg']}" for entry in error.errors()[:5])
    if isinstance(error, StoreUnavailable):
        return 503, "The store cannot be reached."
    return 404 if isinstance(error, NotFound) else 422, str(error)


def _for_people(error: Exception) -> tuple[int, str]:
    if isinstance(error, HTTPException) and error.status_code in (404, 405):
        return error.status_code, NO_SUCH_PAGE
    if not isinstance(error, RequestValidationError):
        return _for_programs(error)
    first = error.errors()[0]
    place, name = first["loc"][0], first["loc"][-1]
    cause = "it is missing" if first["type"] == "missing" else first["msg"].removeprefix("Value error, ")
    if place == "path":
        return 404, NO_SUCH_PAGE
    return 422, f"The address has a wrong `{name}`: {cause}" if place == "query" else f"The {name}: {cause}"
