"""Times what a dbt manifest of unchanged models adds to a run, over the same config with no manifest."""

import argparse
import json
from datetime import date, timedelta
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import duckdb
import yaml

from benchmarks.rig import EBBLINE, timed

FIRST_DAY = date(2025, 6, 1)
CELLS = ",\n".join(f"  case when s.status = 'paid' then s.amount * {n} else 0 end as paid_{n}" for n in range(25))
SQL = f"with s as (select * from PARENT)\nselect s.id,\n{CELLS}\nfrom s\nwhere s.placed_at < date 'DAY'"


def write_manifest(folder: Path, models: int, day: date) -> None:
    """One model in ten has the run's date compiled into it."""
    nodes = {}
    for n in range(models):
        parent, is_dated = f"model_{n // 3}" if n else "raw", n % 10 == 0
        written = SQL.replace("DAY", "{{ run_date }}" if is_dated else "2030-01-01")
        nodes[f"model.shop.model_{n}"] = {
            "resource_type": "model",
            "name": f"model_{n}",
            "depends_on": {"nodes": [f"model.shop.{parent}"] if n else []},
            "raw_code": written.replace("PARENT", f"{{{{ ref('{parent}') }}}}"),
            "compiled_code": written.replace("PARENT", parent).replace("{{ run_date }}", str(day)),
        }
    (folder / "manifest.json").write_text(
        json.dumps({"metadata": {"generated_at": f"{day}T03:00:00Z"}, "nodes": nodes})
    )


def write_project(folder: Path, models: int, with_manifest: bool) -> None:
    folder.mkdir()
    with duckdb.connect(folder / "shop.duckdb") as db:
        db.sql("CREATE TABLE model_0 AS SELECT 1 AS id")
    checks = {"columns": {"type": "schema", "reason": "It is read."}}
    datasets = {
        f"model_{n}": {"source": "shop", "table": f"model_{n}", "owner": "data", "checks": checks}
        for n in range(models)
    }
    config = {"owners": {"data": {}}, "sources": {"shop": {"url": "duckdb:///shop.duckdb"}}, "datasets": datasets}
    lineage = {"lineage": {"dbt": "manifest.json"}} if with_manifest else {}
    (folder / "ebbline.yml").write_text(yaml.safe_dump(config | lineage))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=2000)
    parser.add_argument("--runs", type=int, default=5)
    args = parser.parse_args()
    added: dict[str, list[float]] = {"the next build": [], "the same manifest": []}
    with TemporaryDirectory() as scratch:
        folders = Path(scratch, "without"), Path(scratch, "with")
        for with_manifest, folder in enumerate(folders):
            write_project(folder, args.models, bool(with_manifest))
        for day in (FIRST_DAY + timedelta(n) for n in range(args.runs + 1)):
            write_manifest(folders[1], args.models, day)
            for seconds in added.values():
                command = EBBLINE, "run", "model_0", "--as-of", f"{day}T09:00:00Z"
                without, with_it = (timed(folder, *command)[0] for folder in folders)
                seconds.append(with_it - without)
    print(f"The first reading adds {added['the next build'][0]:.2f} s.")
    for name, seconds in added.items():
        print(f"Then {name} adds {median(seconds[1:]):.2f} s.")


if __name__ == "__main__":
    main()
