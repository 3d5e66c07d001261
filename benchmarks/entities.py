"""Time, memory and accuracy of `ebbline entities` on so many generated customers."""

import json
import sys
import tempfile
from pathlib import Path

import polars as pl

from benchmarks.people import COLUMNS, people
from benchmarks.rig import EBBLINE, timed

CHECK = {"type": "duplicates", "key": "id", "match": {name: name for name in COLUMNS}, "reason": "benchmark"}
CONFIG = {
    "owners": {"team": {}},
    "datasets": {"people": {"file": "people.parquet", "owner": "team", "checks": {"same": CHECK}}},
}


def pairs(records: pl.DataFrame, *columns: str) -> int:
    return records.group_by(columns).len().select((pl.col("len") * (pl.col("len") - 1) // 2).sum()).item()


def cost(folder: Path, *arguments: str) -> str:
    seconds, megabytes, _ = timed(folder, EBBLINE, *arguments)
    return f"{seconds:.0f} s, {megabytes} MB"


def measure(size: int, folder: Path) -> dict[str, object]:
    truth = people(size)
    truth.drop("entity").write_parquet(folder / "people.parquet")
    (folder / "ebbline.yml").write_text(json.dumps(CONFIG))
    first, again = (cost(folder, "entities", "people.same", "--output", "map.csv") for _ in range(2))
    check = cost(folder, "run")
    both = truth.join(pl.read_csv(folder / "map.csv").select("id", found="entity"), on="id")
    right = pairs(both, "entity", "found")
    figures = {"precision": right / pairs(both, "found"), "recall": right / pairs(both, "entity")}
    return {"records": size, "first": first, "with_its_model": again, "run": check} | figures


def main() -> None:
    for size in map(int, sys.argv[1:] or (100_000, 1_000_000)):
        with tempfile.TemporaryDirectory() as folder:
            print(json.dumps(measure(size, Path(folder))), flush=True)


if __name__ == "__main__":
    main()
