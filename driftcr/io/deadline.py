"""A time limit for library calls that have none, or that do not keep theirs."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

T = TypeVar("T")


def in_background(action: Callable[[], T]) -> Future[T]:
    """Unlike an executor's thread, this one does not keep the process from ending."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(action())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name="driftcr-call", daemon=True).start()
    return outcome


def within(timeout_s: float, action: Callable[[], T]) -> T:
    """An action that takes longer is left behind, so what it works on must not be used again.

    >>> within(0.01, lambda: threading.Event().wait(5))
    Traceback (most recent call last):
    TimeoutError: no answer in 0.01 s
    """
    outcome = in_background(action)
    if not wait([outcome], timeout_s).done:
        raise TimeoutError(f"no answer in {timeout_s:g} s")
    return outcome.result()
