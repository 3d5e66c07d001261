"""The reports, as pages and as downloads."""

from typing import Literal

from fastapi import Request
from fastapi.responses import Response

from ebbline.app.web.access import Current
from ebbline.app.web.pages.frame import ROWS, PageNumber, page_router, paginate, show
from ebbline.app.web.templating import report_file
from ebbline.service.reports import formats
from ebbline.service.reports.formats import ReportName
from ebbline.service.reports.noise import noise_report
from ebbline.service.reports.report import Window

router = page_router()


@router.get("/reports/{name}")
def report(
    request: Request,
    context: Current,
    name: ReportName,
    page: PageNumber = 1,
    download: Literal["csv", "html"] | None = None,
) -> Response:
    config, now = context.config, context.clock()
    window = Window(until=request.app.state.as_of)
    with context.store.read() as db:
        if name == "noise" and not download:
            built = noise_report(db, config, now, window, whole=False)
        else:
            built = formats.build(name, db, config, now, window)
    if download:
        # Excel reads a file as UTF-8 only if it starts with a byte-order mark.
        body = formats.as_csv(built).encode("utf-8-sig") if download == "csv" else report_file(built, now)
        disposition = f'attachment; filename="{name}.{download}"'
        return Response(body, media_type=f"text/{download}", headers={"content-disposition": disposition})
    paged = paginate(max((table.for_people() for table in built.tables), key=len), page, ROWS)
    return show(request, "report.html", report=built, name=name, paged=paged, size=ROWS)
