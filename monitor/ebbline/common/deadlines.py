"""Limits the whole time of a call, whatever the other side does."""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial
from queue import SimpleQueue
from typing import TypeVar

T = TypeVar("T")


class Overdue(Exception):
    """A call did not return within its time limit."""


# The inboxes of idle threads. Threads are reused because starting one takes longer than a small query.
_idle: list[SimpleQueue[Callable[[], None]]] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


def in_thread(call: Callable[[], T]) -> Future[T]:
    """Start a call in a daemon thread. An executor's thread would keep the process alive while a call hangs."""
    outcome: Future[T] = Future()
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = SimpleQueue()
        threading.Thread(target=_serve, args=[inbox], daemon=True).start()

    def run() -> None:
        try:
            answer = partial(outcome.set_result, call())
        except BaseException as error:
            answer = partial(outcome.set_exception, error)
        _idle.append(inbox)
        answer()

    inbox.put(run)
    return outcome


def _serve(inbox: SimpleQueue[Callable[[], None]]) -> None:
    while True:
        inbox.get()()


def within(seconds: float, call: Callable[[], T]) -> T:
    """Return the call's result, or raise `Overdue` and leave the call running."""
    outcome = in_thread(call)
    try:
        outcome.exception(seconds)
    except TimeoutError:
        raise Overdue(f"no whole answer came within {seconds:g}s") from None
    return outcome.result()


@contextmanager
def interrupted_after(seconds: float, interrupt: Callable[[], object]) -> Iterator[None]:
    """Call `interrupt` from another thread if the block is still running after so long."""
    timer = threading.Timer(seconds, interrupt)
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
