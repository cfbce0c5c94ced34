"""Reading from a real S3 server, through a proxy that counts requests and spoils some."""

import itertools
import threading
import time
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from tests.servers import KEY, WEED, proxy
from tests.support import SETTINGS, decoded, silence, speech, write_media
from tinyomni.catalog.inputs import find_entries
from tinyomni.catalog.manifest import make_entry
from tinyomni.catalog.versions import ABSENT, current_versions
from tinyomni.media.child import DecoderProcess
from tinyomni.media.decode import decode
from tinyomni.storage import retries
from tinyomni.storage.locations import storage_options
from tinyomni.storage.redaction import explain

NO_RETRIES_OF_ITS_OWN = {"config_kwargs": {"retries": {"total_max_attempts": 1}}}


@pytest.fixture(scope="module")
def long(s3, tmp_path_factory):
    """20 MB."""
    path = write_media(tmp_path_factory.mktemp("long") / "a.wav", np.concatenate([speech(3), silence(300), speech(3)]))
    s3.put_file(path, "archive/long.wav")
    return "s3://archive/long.wav"


@pytest.fixture(autouse=True)
def _impatient(monkeypatch):
    monkeypatch.setattr(retries, "PAUSES_S", (0.01, 0.01))
    monkeypatch.setattr(retries, "DEADLINE_S", 2.0)
    monkeypatch.setattr("s3fs.S3FileSystem.retries", 1)


def test_a_range_of_a_large_file_costs_only_its_blocks(long):
    with proxy() as (options, seen), storage_options(options):
        units, info = decoded(long, start=303.0)
    assert (len(units), info.problems) == (1, [])
    ranges = [span for method, _, span in seen if method == "GET"]
    assert all(ranges) and len(ranges) <= 2


@pytest.mark.parametrize("fault", ["throttle", "drop", 5.0], ids=["throttled", "dropped", "stalled"])
def test_a_passing_fault_is_retried(long, fault):
    gets = itertools.count()
    with (
        proxy(lambda method, _: fault if method == "GET" and next(gets) == 2 else None) as (options, _),
        storage_options(options | NO_RETRIES_OF_ITS_OWN),
    ):
        _, info = decoded(long)
    assert (info.problems, info.duration_s) == ([], pytest.approx(306))


def test_a_lasting_fault_is_the_storages_and_not_the_files(long):
    gets = itertools.count()
    with (
        proxy(lambda method, _: "drop" if method == "GET" and next(gets) >= 2 else None) as (options, _),
        storage_options(options | NO_RETRIES_OF_ITS_OWN),
    ):
        _, info = decoded(long)
    assert info.is_transient and [problem[:18] for problem in info.problems] == ["the storage failed"]


@pytest.mark.skipif(not WEED, reason="moto accepts any credentials")
def test_wrong_credentials_are_transient_and_not_quoted(long):
    with storage_options({"s3": {"key": KEY, "secret": "not-the-secret"}}):
        _, info = decoded(long)
    assert info.is_transient and info.problems == ["permission to read the file was denied"]


def test_a_file_that_changes_while_it_is_read_is_noticed(s3, tmp_path):
    path = write_media(tmp_path / "a.wav", speech(100))
    s3.put_file(path, "archive/growing.wav")
    for location, change in (
        (str(path), lambda: path.open("ab").write(bytes(10_000))),
        ("s3://archive/growing.wav", lambda: s3.pipe("archive/growing.wav", path.read_bytes())),
    ):
        items = decode(make_entry(location), SETTINGS)
        next(items)
        change()
        assert list(items)[-1].has_changed


def test_small_files_are_fetched_ahead(s3, tmp_path):
    content = write_media(tmp_path / "a.wav", speech(1)).read_bytes()
    s3.pipe({f"archive/ahead/{number}.wav": content for number in range(8)})
    first, *upcoming = (make_entry(f"s3://archive/ahead/{number}.wav") for number in range(8))
    with proxy() as (options, seen):
        decoder = DecoderProcess(replace(SETTINGS, storage_options=options))
        try:
            list(decoder.decode(first, upcoming))
            deadline = time.monotonic() + 20
            while sum(method == "GET" for method, _, _ in seen) < 8:
                assert time.monotonic() < deadline
            assert [list(decoder.decode(e, upcoming[i:]))[-1].problems for i, e in enumerate(upcoming, 1)] == [[]] * 7
        finally:
            decoder.close()
    assert len(seen) == 16


def test_versions_come_from_listings_however_many_keys_and_folders(s3):
    keys = [f"archive/many/{name}" for n in range(550) for name in (f"flat/{n} ñ.wav", f"deep/{n % 7}/{n}/a.wav")]
    s3.pipe(dict.fromkeys(keys, b"x"))
    locations = [f"s3://{key}" for key in keys]
    with proxy() as (options, seen), storage_options(options):
        found = find_entries(["s3://archive/many"], "/out")
        assert sorted(found.entries) == sorted(locations)
        versions = current_versions([*locations, "s3://archive/many/flat/gone.wav"])
    assert versions.pop("s3://archive/many/flat/gone.wav") == ABSENT and versions == found.versions
    assert versions[locations[0]] == decoded(locations[0])[1].source_version
    assert len(seen) < 20


def test_a_signed_url_is_read_by_range_and_never_quoted(s3, long):
    url = s3.url(long)
    assert decoded(url, start=303.0)[1].problems == []
    _, info = decoded(url.replace("long.wav", "other.wav"))
    assert info.is_transient and KEY not in info.problems[0] and "ignature" not in info.problems[0]


def test_a_web_server_without_ranges_serves_too(tmp_path):
    write_media(tmp_path / "a.wav", np.concatenate([silence(100), speech(3)]))
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        (unit,), info = decoded(f"http://127.0.0.1:{server.server_port}/a.wav")
        server.shutdown()
    assert (info.problems, unit.end) == ([], pytest.approx(103))


def test_a_librarys_message_loses_the_credentials_in_it():
    with storage_options({"s3": {"key": "my-own-key-id", "client_kwargs": {"aws_session_token": "my-own-token"}}}):
        assert explain(OSError("my-own-key-id may not use my-own-token")) == "... may not use ..."
