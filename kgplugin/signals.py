"""Lends signals to a handler."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager


@contextmanager
def handled(handler: Callable[..., object] | int, *numbers: int) -> Iterator[None]:
    """It does nothing outside the main thread, which alone gets signals."""
    with ExitStack() as restoring:
        for number in numbers if threading.current_thread() is threading.main_thread() else ():
            restoring.callback(signal.signal, number, signal.signal(number, handler))
        yield
