"""A limit on the whole time of a call, whatever the other side does."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

T = TypeVar("T")


class Overdue(Exception):
    pass


def in_thread(call: Callable[[], T]) -> Future[T]:
    """The thread can be left behind. An executor's would keep the process from ending."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome


def within(seconds: float, call: Callable[[], T]) -> T:
    if not wait([outcome := in_thread(call)], seconds).done:
        raise Overdue(f"no whole answer came within {seconds:g}s")
    return outcome.result()
