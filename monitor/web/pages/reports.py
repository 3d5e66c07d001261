"""The reports, as pages and as downloads."""

from typing import Literal

from fastapi import Request
from fastapi.responses import Response

from monitor.reports import formats
from monitor.reports.formats import ReportName
from monitor.reports.noise import noise_report
from monitor.reports.report import Window
from monitor.web.access import Current
from monitor.web.pages.frame import ROWS, PageNumber, leaf_of, pages, show
from monitor.web.templating import report_file

router = pages()


@router.get("/reports/{name}")
def report(
    request: Request,
    context: Current,
    name: ReportName,
    page: PageNumber = 1,
    download: Literal["csv", "html"] | None = None,
) -> Response:
    config, now, window = context.config, context.clock(), Window(until=request.app.state.as_of)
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
    leaf = leaf_of(max((table.for_people() for table in built.tables), key=len), page, ROWS)
    return show(request, "report.html", report=built, name=name, leaf=leaf, size=ROWS)
