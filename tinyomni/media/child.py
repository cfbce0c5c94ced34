"""Decodes in a child process, so that a file that crashes, hangs or bloats a codec costs one row and not the job."""

import os
import resource
import subprocess
import sys
import time
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from multiprocessing.connection import Connection, Pipe

from tinyomni.entry import Entry
from tinyomni.locations import is_remote
from tinyomni.media.limits import MAX_DECODER_BYTES, MAX_STALL_S
from tinyomni.media.source import Source
from tinyomni.media.units import Closing, DecodeSettings, Unit

_FILES_AHEAD = 16
_SIGN_OF_LIFE_EVERY_S = 1.0


class DecoderProcess:
    def __init__(
        self, settings: DecodeSettings, stall_s: float = MAX_STALL_S, memory_bytes: int = MAX_DECODER_BYTES
    ) -> None:
        self.settings, self.stall_s, self.memory_bytes = settings, stall_s, memory_bytes
        self._start()

    def _start(self) -> None:
        self.connection, theirs = Pipe()
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": "1"}
        with theirs:
            command = [sys.executable, "-P", "-m", __name__, str(theirs.fileno()), str(self.memory_bytes)]
            self.process = subprocess.Popen(
                command, pass_fds=[theirs.fileno()], env=environment, stdin=subprocess.DEVNULL
            )
        self.connection.recv()  # a child that cannot even start is a broken installation, not a bad file

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        self.connection.close()

    def decode(self, entry: Entry, upcoming: Sequence[Entry] = ()) -> Iterator[Unit | Closing]:
        if self.process.poll() is not None:
            self._start()
        item, ahead = None, [later.location for later in upcoming[:_FILES_AHEAD] if is_remote(later.location)]
        try:
            self.connection.send((entry, self.settings, ahead))
            while not isinstance(item, Closing):
                if not self.connection.poll(self.stall_s):
                    yield Closing(problems=[f"decoding made no progress for {self.stall_s:g} s"])
                    return
                if (item := self.connection.recv()) is not None:
                    yield item
        except (EOFError, OSError):
            yield Closing(problems=["the decoder crashed or ran out of memory on this file"])
        finally:
            if not isinstance(item, Closing):  # also when the caller gives up: the rest must not reach the next file
                self.close()


class _Sources:
    """Fetches the start of the next remote files while this one is decoded."""

    def __init__(self, connection: Connection) -> None:
        self.connection, self.signalled = connection, time.monotonic()
        self.threads = ThreadPoolExecutor(_FILES_AHEAD)
        self.opened: dict[str, Future[Source]] = {}

    def expect(self, current: str, ahead: list[str]) -> None:
        wanted = [location for location in (current, *ahead) if is_remote(location)]
        self.opened = {each: self.opened.get(each) or self.threads.submit(self._open, each) for each in wanted}

    def __call__(self, location: str) -> Source:
        return self.opened[location].result() if location in self.opened else self._open(location)

    def _open(self, location: str) -> Source:
        source = Source(location, self._show_life)
        source.fetch_start()
        return source

    def _show_life(self) -> None:
        """Hours of silence or black give no unit."""
        if time.monotonic() - self.signalled > _SIGN_OF_LIFE_EVERY_S:
            self.signalled = time.monotonic()
            self.connection.send(None)


def _serve(connection: Connection, memory_bytes: int) -> None:
    from tinyomni.media.decode import decode  # only the child needs the codecs
    from tinyomni.media.image import configure_pillow

    _, ceiling = resource.getrlimit(resource.RLIMIT_DATA)
    resource.setrlimit(resource.RLIMIT_DATA, (memory_bytes if ceiling < 0 else min(memory_bytes, ceiling), ceiling))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    warnings.simplefilter("ignore")
    configure_pillow()
    sources = _Sources(connection)
    try:
        connection.send("ready")
        while True:
            entry, settings, ahead = connection.recv()
            sources.expect(entry.location, ahead)
            for item in decode(entry, settings, sources):
                connection.send(item)
    except (EOFError, OSError):
        os._exit(0)  # the parent has gone; fetches under way are not waited for


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])), int(sys.argv[2]))
