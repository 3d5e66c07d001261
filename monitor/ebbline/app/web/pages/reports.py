"""The reports, as pages and as downloads."""

from typing import Literal

from fastapi import Request
from fastapi.responses import RedirectResponse, Response

from ebbline.app.web.access import Current
from ebbline.app.web.addresses import link
from ebbline.app.web.pages.frame import ROWS, PageNumber, QueryText, page_router, paginate, show
from ebbline.app.web.templating import report_file
from ebbline.service.reports import formats
from ebbline.service.reports.formats import ReportName
from ebbline.service.reports.report import Window

router = page_router()


@router.get("/reports")
def first_report(request: Request) -> Response:
    return RedirectResponse(link(request, "/reports/noise"))


@router.get("/reports/{name}")
def report(
    request: Request,
    context: Current,
    name: ReportName,
    page: PageNumber = 1,
    download: Literal["csv", "html"] | None = None,
    table: QueryText = "all",
) -> Response:
    now, window = context.clock(), Window(until=request.app.state.as_of)
    built = formats.build(name, context, now, window, formats.SERVED_LISTING, whole=bool(download))
    if download:
        # Excel reads a file as UTF-8 only if it starts with a byte-order mark.
        body = formats.as_csv(built, table).encode("utf-8-sig") if download == "csv" else report_file(built, now)
        suffix = f"-{table}" if download == "csv" and table != "all" else ""
        disposition = f'attachment; filename="{name}{suffix}.{download}"'
        return Response(body, media_type=f"text/{download}", headers={"content-disposition": disposition})
    paged = paginate(max((each.for_people() for each in built.tables), key=len), page, ROWS)
    return show(
        request, "report.html", report=built, name=name, paged=paged, size=ROWS, watched=context.config.datasets
    )
