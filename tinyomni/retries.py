"""Calls to remote storage: each try has a deadline, and a passing failure is tried again."""

import errno
import random
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future

DEADLINE_S = 40.0
LISTING_DEADLINE_S = 6 * 3600.0  # one call may be thousands of requests, each with its client's own deadline
TRANSFER_DEADLINE_S = 300.0
PAUSES_S = (0.2, 1.0, 4.0, 10.0)
_LASTING = (FileNotFoundError, FileExistsError, PermissionError, IsADirectoryError, ImportError, TypeError, ValueError)
_PASSING_STATUSES = (408, 425, 429)


def retrying[T](call: Callable[[], T], deadline_s: float | None = None) -> T:
    for pause_s in PAUSES_S:
        try:
            return _within(deadline_s or DEADLINE_S, call)
        except Exception as error:
            if not may_pass(error):
                raise
        time.sleep(pause_s * random.uniform(0.5, 1.5))  # so that many workers do not come back together
    return _within(deadline_s or DEADLINE_S, call)


def may_pass(error: BaseException) -> bool:
    # fsspec reports a web server's every failure as a missing file, with the real one as its cause.
    if isinstance(error, FileNotFoundError) and type(error.__cause__).__module__.startswith("aiohttp"):
        return may_pass(error.__cause__ or error)
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.ENOTDIR):
        return False
    if isinstance(status := getattr(error, "status", None), int):
        return status >= 500 or status in _PASSING_STATUSES
    is_unauthenticated = "Credential" in type(error).__name__
    return not (isinstance(error, _LASTING) or is_unauthenticated or getattr(error, "errno", None) == errno.EINVAL)


def _within[T](deadline_s: float, call: Callable[[], T]) -> T:
    outcome: Future[T] = Future()

    def attempt() -> None:
        try:
            outcome.set_result(call())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=attempt, daemon=True).start()  # a stalled call cannot be ended, only left behind
    try:
        outcome.exception(deadline_s)
    except TimeoutError:
        raise TimeoutError(f"no answer within {deadline_s:g} s") from None
    return outcome.result()
