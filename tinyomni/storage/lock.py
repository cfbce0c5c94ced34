"""Keeps a second run off an output. Neither kind of lock outlives its holder."""

import fcntl
import json
import os
import secrets
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from tinyomni.display import say
from tinyomni.errors import JobError, UsageError
from tinyomni.storage.folder import Folder

LOCK, LEASES = "_lock", "_leases"
RENEW_S, LEASE_S = 3.0, 30.0
_SURELY_OVER_S = 1800  # more than clocks can differ while both machines' requests are still accepted


@contextmanager
def exclusive(folder: Folder) -> Iterator[None]:
    with _leased(folder) if folder.is_remote else _locked(folder):
        yield


def _refusal(folder: Folder) -> UsageError:
    return UsageError(f"Another run is writing to {folder.uri}. Wait for it, or write somewhere else.")


@contextmanager
def _locked(folder: Folder) -> Iterator[None]:
    """The kernel releases this lock when its holder dies."""
    Path(folder.root).mkdir(parents=True, exist_ok=True)
    with Path(folder.root, LOCK).open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise _refusal(folder) from None
        yield


@contextmanager
def _leased(folder: Folder) -> Iterator[None]:
    lease = _Lease(Folder(folder.location))
    renewer = threading.Thread(target=lease.keep, daemon=True)
    renewer.start()
    folder.guard = lease.require
    try:
        yield
    finally:
        lease.ended.set()
        renewer.join(RENEW_S)
        with suppress(Exception):  # then it lapses
            lease.folder.remove(lease.name)


class _Lease:
    """A numbered file that its holder keeps rewriting. The highest number holds the output."""

    def __init__(self, folder: Folder) -> None:
        self.folder, self.ended, self.is_lost = folder, threading.Event(), False
        self.holder = {"token": secrets.token_hex(8), **_process(os.getpid())}
        older = self._names()
        if older and self._is_alive(older[-1]):
            raise _refusal(folder)
        self.name = f"{LEASES}/{int(older[-1].rpartition('/')[2]) + 1 if older else 1:09}"
        with suppress(FileExistsError):  # also when it is our own, from a try whose answer was lost
            folder.call(lambda: folder.storage.pipe_file(f"{folder.root}/{self.name}", self._content(), mode="create"))
        self.confirmed = time.monotonic()
        if not self._is_ours():
            raise _refusal(folder)
        for name in older:
            folder.remove(name)

    def _names(self) -> list[str]:
        return [f"{LEASES}/{name}" for name in self.folder.sizes(LEASES) if name.isdecimal()]

    def _content(self) -> bytes:
        return json.dumps(self.holder | {"time": time.time()}).encode()

    def _read(self, name: str) -> dict[str, Any]:
        with suppress(FileNotFoundError):
            return dict(json.loads(self.folder.read(name)))
        return {}

    def _is_ours(self) -> bool:
        return self._names()[-1:] == [self.name] and self._read(self.name).get("token") == self.holder["token"]

    def _is_alive(self, name: str) -> bool:
        first = self._read(name)
        if not first or time.time() - first["time"] > _SURELY_OVER_S:
            return False
        if first["machine"] == self.holder["machine"]:
            return _process(first["pid"])["started"] == first["started"]
        say(f"Waiting up to {LEASE_S:.0f} s, to see whether the run that holds {self.folder.uri} is alive.")
        deadline = time.monotonic() + LEASE_S
        while time.monotonic() < deadline:
            time.sleep(RENEW_S / 3)
            if (now := self._read(name)) != first:
                return bool(now) or bool(self._names())
        return False

    def keep(self) -> None:
        while not self.ended.wait(RENEW_S) and not self.is_lost:
            with suppress(Exception):  # the next write finds out whether that mattered
                self._renew()

    def _renew(self) -> None:
        started = time.monotonic()
        self.is_lost = self.is_lost or not self._is_ours()
        if not self.is_lost and not self.ended.is_set():
            self.folder.publish(self.name, self._content())
            self.confirmed = started

    def require(self) -> None:
        if time.monotonic() - self.confirmed > LEASE_S / 2:
            self._renew()
        if self.is_lost:
            raise JobError(f"This run was silent for too long, and another has taken over {self.folder.uri}.")


def _process(pid: int) -> dict[str, Any]:
    """What tells this process from any other. Containers on one host have their own pids."""
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    machine, started = f"{socket.gethostname()} {boot} {Path('/proc/self/ns/pid').readlink()}", None
    with suppress(psutil.Error):
        if (process := psutil.Process(pid)).status() != psutil.STATUS_ZOMBIE:
            started = round(process.create_time() - psutil.boot_time(), 1)
    return {"machine": machine, "pid": pid, "started": started}
