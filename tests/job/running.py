"""Runs the job as a process, and interferes with it."""

import shutil
import subprocess
import sys
import time
from contextlib import suppress

import psutil

from tests.support import COMMAND

# Saves many times a second, so that a short run has writes for a kill to land in.
HASTY = [sys.executable, "-c", "import tinyomni.store.writer as w, tinyomni.cli as c; w.PART_AGE_S = 0.2; c.app()"]


def flags(options):
    named = {f"--{name.replace('_', '-')}": value for name, value in options.items()}
    return [name if value is True else f"{name}={value}" for name, value in named.items()]


def watch(arguments, look=lambda job, process: None, command=COMMAND, **options):
    """Runs the job, shows `look` each of its processes again and again, and checks that none is left."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    job, seen = psutil.Popen([*command, "run", *map(str, arguments)], **pipes, **options), set()
    deadline = time.monotonic() + 400
    try:
        while job.poll() is None:
            assert time.monotonic() < deadline
            with suppress(psutil.Error):
                for process in [job, *job.children(recursive=True)]:
                    seen.add(process)
                    look(job, process)
            time.sleep(0.3)
        # After kill -9, two of Ray's agents take a minute to notice.
        _, left = psutil.wait_procs(seen - {job} if job.returncode >= 0 else [], 15)
        commands = [process.cmdline()[:3] for process in left if process.status() != psutil.STATUS_ZOMBIE]
        assert not commands, commands
    finally:
        for process in seen:
            with suppress(psutil.Error):
                process.kill()
    return subprocess.CompletedProcess(arguments, job.returncode, *job.communicate())


def with_forward(model, folder, expression):
    """A copy of the checkpoint, whose projector returns `expression`."""
    code = shutil.copytree(model, folder / "model") / "audio_projector.py"
    code.write_text(code.read_text().replace("return ", f"return {expression} #"))
    return code.parent
