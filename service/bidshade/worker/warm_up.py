"""Compiles the learner's kernels in the background, which takes up to half a minute after an install."""

import threading

from bidshade.training.warm_up import warm_up

_THREAD_NAME = "warm-up"


def start() -> None:
    threading.Thread(target=warm_up, name=_THREAD_NAME, daemon=True).start()


def is_running() -> bool:
    return any(thread.name == _THREAD_NAME for thread in threading.enumerate())
