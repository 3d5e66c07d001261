"""What the benchmarks share: servers of their own on loopback, Ebbline's processes, and a receiver."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from ebbline.config import loader
from ebbline.store.connection import Store, store_url
from ebbline.store.context import Context

EBBLINE = str(Path(sys.executable).with_name("ebbline"))


def program(name: str) -> str | None:
    packaged = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    return shutil.which(name) or (str(packaged[-1]) if packaged else None)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def wait_for(condition: Callable[[], object], seconds: float = 600) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError("the benchmark is stuck")
        time.sleep(0.05)


def timed(folder: Path, *command: str) -> tuple[float, int, str]:
    """Seconds, peak megabytes and output of a whole process."""
    started = time.perf_counter()
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        output, usage = process.stdout.read(), os.wait4(process.pid, 0)[2]
    return time.perf_counter() - started, usage.ru_maxrss // 1024, output


class Receiver(ThreadingHTTPServer):
    """Takes webhooks. `mood` is a status to answer with, or "hang" to take the message and never answer."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.taken: list[tuple[float, str, dict[str, Any]]] = []  # time, delivery id and body
        self.mood: int | str = 200
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, *_: object) -> None:
        pass


class _Handler(BaseHTTPRequestHandler):
    server: Receiver

    def do_POST(self) -> None:
        body, mood = json.loads(self.rfile.read(int(self.headers["content-length"]))), self.server.mood
        if mood in (200, "hang"):
            self.server.taken.append((time.monotonic(), self.headers["webhook-id"], body))
        if mood == "hang":
            return time.sleep(11)
        self.send_response(int(mood))
        self.send_header("content-length", "0")
        if mood == 429:
            self.send_header("retry-after", "1")
        return self.end_headers()

    def log_message(self, *_: object) -> None:
        pass


class Rig:
    def __init__(self, folder: Path) -> None:
        self.folder, self.receiver = folder, Receiver()
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith("EBBLINE_")}
        self.processes: list[subprocess.Popen[bytes]] = []
        self.postgres_port, self.redis_port = free_port(), free_port()
        self.log = (folder / "log").open("ab")

    def configure(self, datasets: dict[str, Any], folder: Path | None = None, **sections: Any) -> None:
        routing = {
            "channels": {"pager": {"type": "webhook", "url": self.receiver.url}},
            "owners": {"team": {"critical": ["pager"]}},
        }
        owned = {name: {"owner": "team", **dataset} for name, dataset in datasets.items()}
        ((folder or self.folder) / "ebbline.yml").write_text(json.dumps({**routing, "datasets": owned, **sections}))

    def context(self) -> Context:
        url = self.environment.get("EBBLINE_DATABASE_URL", f"sqlite:///{self.folder}/.ebbline/store.db")
        config = loader.load(self.folder / "ebbline.yml")
        return Context(config, Store(store_url(self.folder, url), config.service.lease).ready()).refresh()

    def output(self, *arguments: str) -> str:
        done = subprocess.run(
            [EBBLINE, *arguments], cwd=self.folder, env=self.environment, capture_output=True, text=True
        )
        if done.returncode not in (0, 2):
            raise RuntimeError(done.stderr)
        return done.stdout

    def run(self, *arguments: str) -> float:
        started = time.perf_counter()
        self.output(*arguments)
        return time.perf_counter() - started

    def start(self, *command: str) -> "subprocess.Popen[bytes]":
        process = subprocess.Popen(
            command, cwd=self.folder, env=self.environment, stdout=self.log, stderr=self.log, start_new_session=True
        )
        self.processes.append(process)
        return process

    def kill(self, process: "subprocess.Popen[bytes]") -> None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        self.processes.remove(process)

    def start_redis(self) -> None:
        self.redis = self.start("redis-server", "--port", str(self.redis_port), "--bind", "127.0.0.1", "--save", "")
        self.environment["EBBLINE_BROKER_URL"] = f"redis://127.0.0.1:{self.redis_port}/0"

    def postgres(self, tool: str, *arguments: str) -> None:
        user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        command = [str(program(tool)), "-D", str(self.folder / "postgres"), *arguments]
        subprocess.run(command, check=True, user=user, cwd=self.folder, stdout=self.log, stderr=self.log)

    def start_postgres(self) -> str:
        (data := self.folder / "postgres").mkdir()
        if os.geteuid() == 0:
            self.folder.chmod(0o755)
            shutil.chown(data, "postgres")
        self.postgres("initdb", "--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-sync")
        self.postgres("pg_ctl", "start", "-o", f"-p {self.postgres_port} -h 127.0.0.1 -k ''")
        url = self.environment["EBBLINE_DATABASE_URL"] = (
            f"postgresql://postgres@127.0.0.1:{self.postgres_port}/postgres"
        )
        self.run("db", "upgrade")
        return url


@contextmanager
def rigged() -> Iterator[Rig]:
    with tempfile.TemporaryDirectory() as folder:
        rig = Rig(Path(folder))
        try:
            yield rig
        except BaseException:
            print((rig.folder / "log").read_text()[-3000:], file=sys.stderr)
            raise
        finally:
            for process in list(rig.processes):
                rig.kill(process)
            if (rig.folder / "postgres" / "postmaster.pid").exists():
                rig.postgres("pg_ctl", "stop", "-m", "immediate")
            rig.receiver.shutdown()
            rig.receiver.server_close()
            rig.log.close()
