"""What became of a form, carried in a cookie to the page that follows it."""

from contextlib import suppress
from dataclasses import asdict, dataclass, field

from fastapi import Request
from fastapi.responses import RedirectResponse, Response
from itsdangerous import BadSignature, URLSafeSerializer

from ebbline.app.web.access import CSRF_COOKIE
from ebbline.app.web.addresses import local_address
from ebbline_router.message import clip

COOKIE, SECONDS = "ebbline_flash", 900
TYPED = {"length": 100, "reason": 2000, "note": 2000}  # the fields that are given back, and the bytes kept of each


@dataclass
class Flash:
    form: str
    text: str
    failed: bool
    typed: dict[str, str] = field(default_factory=dict)
    is_shown: bool = False

    def take(self, form: str) -> bool:
        """Tell whether it belongs beside this form. One that no form takes is shown at the foot of the page."""
        self.is_shown |= form == self.form
        return form == self.form


def posted(request: Request, name: str) -> str:
    return str(getattr(request.state, "form", {}).get(name, ""))


def _signer(request: Request) -> URLSafeSerializer:
    return URLSafeSerializer(request.cookies.get(CSRF_COOKIE, ""), "flash")


def go_back(request: Request, message: str = "", failed: bool = False, by_way_of: str | None = None) -> Response:
    """Lead back to the form's page with a message, and after a failure, with what was typed."""
    response = RedirectResponse(by_way_of or local_address(request, posted(request, "back")), 303)
    if message:
        typed = {name: clip(posted(request, name), size) for name, size in TYPED.items() if posted(request, name)}
        flash = Flash(posted(request, "form")[:100], clip(message, 400), failed, typed if failed else {})
        response.set_cookie(COOKIE, _signer(request).dumps(asdict(flash)), SECONDS, httponly=True, samesite="lax")
    return response


def read(request: Request) -> Flash | None:
    with suppress(KeyError, BadSignature, TypeError):
        return Flash(**_signer(request).loads(request.cookies[COOKIE]))
    return None
