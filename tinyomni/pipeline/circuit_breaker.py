"""Stops a run in which nearly everything fails for a reason outside the files."""

from collections import deque

from tinyomni.errors import JobError

_FIRST_FILES, _LATER_FILES, _FAILED_SHARE = 50, 1000, 0.95


class CircuitBreaker:
    def __init__(self, files: int, errors_allowed: float) -> None:
        self.files, self.is_armed = files, errors_allowed < _FAILED_SHARE * files
        self.recent: deque[bool] = deque(maxlen=_LATER_FILES)
        self.seen = 0

    def note(self, uri: str, failure: str | None) -> None:
        """Later in a run it takes a long streak, as an archive may well lack a whole folder."""
        self.recent.append(bool(failure))
        self.seen += 1
        if not failure:
            return
        failures = sum(self.recent)
        is_hopeless = self.seen >= _FIRST_FILES and failures >= _FAILED_SHARE * len(self.recent)
        if is_hopeless and self.is_armed and self.seen < self.files:
            raise JobError(
                f"Stopped early, as {failures:,} of the last {len(self.recent):,} files failed, such as {uri}: "
                f"{failure}. Check credentials and mounts, and run the same command; "
                "--max-errors 100% goes on regardless."
            )
