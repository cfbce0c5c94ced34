"""Joins the user's Ray cluster, or starts a private Ray that nothing outside can reach and that calls nobody."""

import logging
import os
import secrets
import signal
import site
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tinyomni.errors import UsageError
from tinyomni.storage.locations import is_remote, job_folder
from tinyomni.storage.redaction import redact


def joins_cluster() -> bool:
    """`ray job submit` sets RAY_ADDRESS too."""
    return os.environ.get("RAY_ADDRESS", "") not in ("", "local")


def starts_private_ray() -> bool:
    return not (joins_cluster() or _is_running())


def _is_running() -> bool:
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


def check_output_survives(out: str, option: str = "--out") -> None:
    if not joins_cluster() or is_remote(out):
        return
    path, folder = Path(out.removeprefix("file://")).expanduser(), job_folder()
    if not path.is_absolute() or (folder and path.resolve().is_relative_to(folder)):
        raise UsageError(
            f"On a cluster, {option} {out} would be lost with Ray's temporary working folder. "
            "Give an absolute path on shared storage, or a URI such as s3://bucket/results."
        )


@contextmanager
def ray_session() -> Iterator[None]:
    if _is_running():
        yield  # the caller's own, which the caller ends
    else:
        with _joined() if joins_cluster() else _private():
            yield


def guarded_environment(scratch: Path) -> dict[str, str]:
    """The variables under which a Ray starts on loopback, with a token, calling nobody, and with `scratch` as home."""
    # Unless this file is in its home, Ray asks cloud metadata services where it runs, even with usage stats off.
    (scratch / "ray_bootstrap_config.yaml").write_text("{}")
    return {
        "HOME": str(scratch),
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, this keeps Ray on loopback on Linux
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",  # Ray can send one report to say that it sends none
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),  # or Ray would leave one in ~/.ray
    }


@contextmanager
def _joined() -> Iterator[None]:
    import ray

    address = os.environ["RAY_ADDRESS"]
    if address.startswith(("http://", "https://", "ray://")):
        raise UsageError(
            f"RAY_ADDRESS is {redact(address)}, from which a job cannot be driven. Use `ray job submit`, "
            "or set it to auto on one of the cluster's nodes, or unset it to run on this machine."
        )
    try:
        _init_quietly()
    except Exception as error:
        raise UsageError(
            f"The Ray cluster at {address} cannot be joined ({' '.join(str(error).split())}). "
            "Check RAY_ADDRESS, or unset it to run on this machine."
        ) from error
    try:
        yield
    finally:
        ray.shutdown()


@contextmanager
def _private() -> Iterator[None]:
    home = {"HOME": str(Path.home())}  # holds the model cache and storage credentials
    # Not TMPDIR, which can be too long for the sockets that Ray puts here.
    scratch_parent = os.environ.get("RAY_TMPDIR", "/tmp")
    with (
        tempfile.TemporaryDirectory(prefix="tinyomni-", dir=scratch_parent, ignore_cleanup_errors=True) as scratch,
        _environment(guarded_environment(Path(scratch))),
    ):
        import ray
        from ray._private import ray_constants

        flags = (ray_constants.ENABLE_RAY_CLUSTER, ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV)
        try:
            # The caller may have imported Ray, which reads its environment once. Under `uv run` it would copy the
            # working folder, media and all.
            ray_constants.ENABLE_RAY_CLUSTER = ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV = False
            _reload_authentication()
            _init_quietly(address="local", include_dashboard=False, runtime_env={"env_vars": home}, _temp_dir=scratch)
            with _environment(home):
                yield
        finally:
            ray.shutdown()
            ray_constants.ENABLE_RAY_CLUSTER, ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV = flags


def _init_quietly(**options: Any) -> None:
    """Ray's C++ side logs harmless notes to the terminal as errors, and announces any change of its log level."""
    import ray

    terminal, on_stop = os.dup(2), signal.getsignal(signal.SIGTERM)
    level = {"RAY_BACKEND_LOG_LEVEL": os.environ.get("RAY_BACKEND_LOG_LEVEL", "fatal")}
    try:
        with _environment(level), Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
            ray.init(logging_level=logging.ERROR, log_to_driver=False, **options)
    finally:
        os.dup2(terminal, 2)
        os.close(terminal)
        # Ray's own handler prints a stack and ends the process before finished rows are saved.
        if callable(on_stop) and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_stop)


def _reload_authentication() -> None:
    from ray._raylet import AuthenticationTokenLoader, Config

    Config.initialize("")
    AuthenticationTokenLoader.instance().reset_cache()


@contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(before)
