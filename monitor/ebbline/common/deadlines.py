"""A limit on the whole time of a call, whatever the other side does."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from queue import SimpleQueue
from typing import TypeVar

T = TypeVar("T")


class Overdue(Exception):
    pass


_idle: list[SimpleQueue[Callable[[], None]]] = []  # of the threads that wait for a call
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


def in_thread(call: Callable[[], T]) -> Future[T]:
    """The thread can be left behind. An executor's would keep the process from ending."""
    outcome: Future[T] = Future()
    try:
        calls = _idle.pop()
    except IndexError:  # starting one takes longer than a small query, so they are kept
        threading.Thread(target=_serve, args=[calls := SimpleQueue()], daemon=True).start()

    def run() -> None:
        try:
            answer = partial(outcome.set_result, call())
        except BaseException as error:
            answer = partial(outcome.set_exception, error)
        _idle.append(calls)
        answer()

    calls.put(run)
    return outcome


def _serve(calls: SimpleQueue[Callable[[], None]]) -> None:
    while True:
        calls.get()()


def within(seconds: float, call: Callable[[], T]) -> T:
    outcome = in_thread(call)
    try:
        outcome.exception(seconds)
    except TimeoutError:
        raise Overdue(f"no whole answer came within {seconds:g}s") from None
    return outcome.result()
