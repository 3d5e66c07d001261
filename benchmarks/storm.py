"""One late source above 200 datasets of 5 checks each, judged in random order: how many pages?"""

import json
import random
from datetime import UTC, datetime

from benchmarks.rig import rigged
from ebbline.alerting.alerts.delivery import deliver
from ebbline.alerting.alerts.routing import route
from ebbline.alerting.incidents.listing import list_incidents
from ebbline.service.work import work
from ebbline.store import jobs

DATASETS, CHECKS = 200, 5


def main() -> None:
    draw, names = random.Random(1), ["source", *(f"d{n}" for n in range(DATASETS))]
    check = {"type": "volume", "min": 1, "severity": "critical", "reason": "benchmark"}
    datasets = {
        name: {
            "file": "late.csv",
            "time": "at",
            "upstream": draw.sample(names[:n], min(n, 2)),
            "checks": {f"c{c}": check for c in range(CHECKS if n else 1)},
        }
        for n, name in enumerate(names)
    }
    with rigged() as rig:
        (rig.folder / "late.csv").write_text("at\n2025-06-09\n")
        rig.configure(datasets)
        context, started = rig.context(), datetime.now(UTC)
        with context.store.write() as db:
            jobs.request(db, dict.fromkeys(draw.sample(names, len(names))), datetime(2025, 6, 11, tzinfo=UTC), started)
        # Routed after every dataset, as workers do, and on the real clock, so that the deadlines count.
        context.clock = lambda: datetime(2025, 6, 11, tzinfo=UTC) + (datetime.now(UTC) - started)
        while work(context) + len(deliver(context)):
            route(context)
        incidents = list_incidents(context)
        figures = {
            "failing_checks": sum(incident.state == "fail" for incident in incidents),
            "folded": sum(bool(incident.cause) for incident in incidents),
            "pages": len(rig.receiver.taken),
        }
        print(json.dumps(figures | {"seconds": round((datetime.now(UTC) - started).total_seconds())}))


if __name__ == "__main__":
    main()
