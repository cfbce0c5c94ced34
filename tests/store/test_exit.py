"""On Python 3.14, a thread of Arrow's that needs the GIL while the process exits hangs it for ever."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.store.test_format import SAMPLE

READERS = {
    "part": "from tinyomni.store.parts import open_parts; p = open_parts({output!r}); p.table(p.names()[0])",
    "manifest": "from tinyomni.catalog.tables import read_rows; list(read_rows({manifest!r}))",
    "search": "from tinyomni.cli import app; app(['search', {output!r}, 'biblioteca'])",
}


@pytest.mark.slow
@pytest.mark.parametrize("reader", READERS)
def test_processes_exit_right_after_reading_parquet_under_load(tmp_path, reader):
    pq.write_table(pa.table({"path": ["a.wav"], "shelf": ["B7"]}), manifest := tmp_path / "list.parquet")
    command = [sys.executable, "-c", READERS[reader].format(output=str(SAMPLE), manifest=str(manifest))]

    def exit_code(_):
        return subprocess.run(command, capture_output=True, timeout=120).returncode

    with ThreadPoolExecutor(6) as threads:
        assert set(threads.map(exit_code, range(120))) == {0}
