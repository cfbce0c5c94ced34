"""A Ray worker's failure as one sentence."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import ray

from tinyomni.errors import JobError, UsageError
from tinyomni.storage.redaction import explain


@contextmanager
def plain_ray_failures(advice: str) -> Iterator[None]:
    """It also silences Ray Data's log."""
    logger = logging.getLogger("ray.data")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    except ray.exceptions.RayError as error:
        cause = _first_cause(error)
        if isinstance(cause, UsageError | JobError):
            raise cause from None
        reason = explain(Exception(str(cause).strip().rpartition("\n")[2])).rstrip(".")
        raise JobError(f"A worker failed ({type(cause).__name__}: {reason}). {advice}.") from error
    finally:
        logger.setLevel(level)


def _first_cause(error: BaseException) -> BaseException:
    while type(error) not in (UsageError, JobError) and (inner := getattr(error, "cause", None) or error.__cause__):
        error = inner
    return error
