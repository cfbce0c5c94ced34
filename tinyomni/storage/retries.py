"""Calls to remote storage: each try has a deadline, and a transient failure is tried again."""

import errno
import threading
from collections.abc import Callable
from concurrent.futures import Future

import tenacity

DEADLINE_S = 40.0
LISTING_DEADLINE_S = 6 * 3600.0  # one call may be thousands of requests, each with its client's own deadline
TRANSFER_DEADLINE_S = 300.0
PAUSES_S = (0.2, 1.0, 4.0, 10.0)
_PERMANENT = (
    FileNotFoundError,
    FileExistsError,
    PermissionError,
    IsADirectoryError,
    ImportError,
    TypeError,
    ValueError,
)
_RETRYABLE_STATUSES = (408, 425, 429)


def retrying[T](call: Callable[[], T], deadline_s: float | None = None) -> T:
    # Random, so that many workers do not come back together.
    pauses = (tenacity.wait_random(0.5 * pause_s, 1.5 * pause_s) for pause_s in PAUSES_S)
    retry = tenacity.Retrying(
        retry=tenacity.retry_if_exception(is_retryable),
        wait=tenacity.wait_chain(*pauses),
        stop=tenacity.stop_after_attempt(len(PAUSES_S) + 1),
        reraise=True,
    )
    return retry(_within, deadline_s or DEADLINE_S, call)


def is_retryable(error: BaseException) -> bool:
    if not isinstance(error, Exception):  # such as Ctrl-C
        return False
    # fsspec reports a web server's every failure as a missing file, with the real one as its cause.
    if isinstance(error, FileNotFoundError) and type(error.__cause__).__module__.startswith("aiohttp"):
        return is_retryable(error.__cause__ or error)
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.ENOTDIR):
        return False
    status = getattr(error, "status", None) or getattr(getattr(error, "response", None), "status_code", None)
    if isinstance(status, int):
        return status >= 500 or status in _RETRYABLE_STATUSES
    is_unauthenticated = "Credential" in type(error).__name__
    return not (isinstance(error, _PERMANENT) or is_unauthenticated or getattr(error, "errno", None) == errno.EINVAL)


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
