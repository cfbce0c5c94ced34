"""The failures that users see. Each message says what to do."""


class UsageError(Exception):
    """The job cannot start as it was asked for (exit code 2)."""


class JobError(Exception):
    """The job started and could not finish (exit code 1)."""


class DeviceLost(Exception):
    """The GPU failed in a way that lasts as long as the process. Users do not see this: the actor restarts."""
