"""Decodes in a child process, so that a file that crashes, hangs or bloats a codec costs one row and not the job."""

import os
import resource
import subprocess
import sys
import threading
import time
import warnings
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from multiprocessing.connection import Connection, Pipe

from tinyomni.media.limits import MAX_DECODER_BYTES, MAX_STALL_S
from tinyomni.media.source import Source
from tinyomni.records.entry import Entry
from tinyomni.records.units import DecodeSettings, MediaInfo, Unit
from tinyomni.storage.locations import is_remote, storage_options

_FILES_AHEAD, _TRIES = 16, 2
_SIGN_OF_LIFE_EVERY_S = 1.0


class DecoderProcess:
    def __init__(
        self, settings: DecodeSettings, stall_s: float = MAX_STALL_S, memory_bytes: int = MAX_DECODER_BYTES
    ) -> None:
        self.settings, self.stall_s, self.memory_bytes = settings, stall_s, memory_bytes
        self.version: str | None = None  # of the file under way
        self._start()

    def _start(self) -> None:
        self.connection, theirs = Pipe()
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": "1"}
        with theirs:
            command = [sys.executable, "-P", "-m", __name__, str(theirs.fileno()), str(self.memory_bytes)]
            self.process = subprocess.Popen(
                command, pass_fds=[theirs.fileno()], env=environment, stdin=subprocess.DEVNULL
            )
        self.connection.send(self.settings)
        self.connection.recv()  # a child that cannot even start is a broken installation, not a bad file

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        self.connection.close()

    def decode(self, entry: Entry, upcoming: Sequence[Entry] = ()) -> Generator[Unit | MediaInfo]:
        """A crash is blamed on the file only if it recurs: the child may have been killed from outside."""
        given = 0
        for _ in range(_TRIES):
            with suppress(EOFError, OSError):
                for item in islice(self._attempt(entry, upcoming), given, None):
                    given += 1
                    yield item
                return
        yield MediaInfo(problems=["the decoder crashed or ran out of memory on this file"], source_version=self.version)

    def _attempt(self, entry: Entry, upcoming: Sequence[Entry]) -> Iterator[Unit | MediaInfo]:
        if self.process.poll() is not None:
            self._start()
        item = self.version = None
        ahead = [later.location for later in upcoming[:_FILES_AHEAD] if is_remote(later.location)]
        try:
            self.connection.send((entry, ahead))
            while not isinstance(item, MediaInfo):
                if not self.connection.poll(self.stall_s):
                    problem, never_opened = f"decoding made no progress for {self.stall_s:g} s", self.version is None
                    yield MediaInfo(problems=[problem], source_version=self.version, is_transient=never_opened)
                    return
                if isinstance(item := self.connection.recv(), str):
                    self.version = item
                else:
                    yield item
        finally:
            if not isinstance(item, MediaInfo):  # also when the caller gives up: the rest must not reach the next file
                self.close()


class _Sources:
    """Fetches the start of the next remote files while this one is decoded."""

    def __init__(self, connection: Connection) -> None:
        self.connection, self.signalled, self.version = connection, time.monotonic(), ""
        self.threads = ThreadPoolExecutor(_FILES_AHEAD)
        self.opened: dict[str, Future[Source]] = {}

    def expect(self, current: str, ahead: list[str]) -> None:
        wanted = [location for location in (current, *ahead) if is_remote(location)]
        self.opened = {each: self.opened.get(each) or self.threads.submit(self._open, each) for each in wanted}

    def __call__(self, location: str) -> Source:
        source = self.opened[location].result() if location in self.opened else self._open(location)
        source.failure, source.bytes_read = None, 0  # it may have served another range of the same file
        self.version = source.version
        self.connection.send(self.version)
        return source

    def _open(self, location: str) -> Source:
        source = Source(location, self._show_life)
        source.fetch_start()
        return source

    def _show_life(self) -> None:
        """Hours of silence or black give no unit."""
        if time.monotonic() - self.signalled > _SIGN_OF_LIFE_EVERY_S:
            self.signalled = time.monotonic()
            self.connection.send(self.version)


def _serve(connection: Connection, memory_bytes: int) -> None:
    from tinyomni.media.decode import decode  # only the child needs the codecs
    from tinyomni.media.stills.image import configure_pillow

    _, ceiling = resource.getrlimit(resource.RLIMIT_DATA)
    resource.setrlimit(resource.RLIMIT_DATA, (memory_bytes if ceiling < 0 else min(memory_bytes, ceiling), ceiling))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    warnings.simplefilter("ignore")
    configure_pillow()
    threading.Thread(target=_end_with, args=[os.getppid()], daemon=True).start()
    with suppress(EOFError, OSError):
        settings, sources = connection.recv(), _Sources(connection)
        connection.send("ready")
        with storage_options(settings.storage_options):
            while True:
                entry, ahead = connection.recv()
                sources.expect(entry.location, ahead)
                for item in decode(entry, settings, sources):
                    connection.send(item)
    os._exit(0)  # the parent has gone; fetches under way are not waited for


def _end_with(parent: int) -> None:
    """Even while a codec hangs."""
    while os.getppid() == parent:
        time.sleep(_SIGN_OF_LIFE_EVERY_S)
    os._exit(0)


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])), int(sys.argv[2]))
