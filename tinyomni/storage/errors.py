"""A storage library's failure as one sentence."""

from collections.abc import Iterator
from contextlib import contextmanager

from tinyomni.errors import JobError, UsageError
from tinyomni.storage.redaction import explain, redact


@contextmanager
def storage_errors(what: str, advice: str, kind: type[Exception] = UsageError) -> Iterator[None]:
    """Turns whatever a storage library raises into one sentence."""
    try:
        yield
    except UsageError, JobError:
        raise
    except Exception as error:
        cause = "it does not exist" if isinstance(error, FileNotFoundError) else explain(error)
        if isinstance(error, ImportError):
            advice = "Install tinyomni's s3, gcs or azure extra"
        raise kind(redact(f"{what} ({cause}). {advice}.")) from None
