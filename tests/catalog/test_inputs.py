import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support import ROOT
from tinyomni import UsageError
from tinyomni.catalog.inputs import find_entries
from tinyomni.storage.redaction import redact

ROWS = [{"id": "007", "path": "día 1/a, b.wav", "note": "sí"}, {"id": "8", "path": "c.jpg", "note": "no"}]


def entries(*inputs, root=None):
    return list(find_entries(list(map(str, inputs)), "/no/output", root).entries.values())


def saved(folder, name, text):
    (folder / name).write_bytes(text.encode())
    return folder / name


def assert_rows(manifest):
    found = [(entry.id, entry.uri, list(entry.metadata.values())) for entry in entries(manifest)]
    assert found == [(row["id"], str(manifest.parent / row["path"]), [row["note"]]) for row in ROWS]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("m.csv", 'id,path,note\n007,"día 1/a, b.wav",sí\n8,c.jpg,no\n'),
        ("M.CSV", '\ufeffID, Path ,Note\r\n007, "día 1/a, b.wav",sí\r\n\r\n,,\r\n8,c.jpg ,no'),
        ("m.csv", "Archivo 2026;;\n\nid;file;note\n007;día 1/a, b.wav;sí\n8;c.jpg;no\n"),
        ("m.tsv", "id\turi\tnote\n007\tdía 1/a, b.wav\tsí\n8\t./c.jpg\tno\n"),
        ("m.jsonl", "\n\n".join(map(json.dumps, ROWS))),
    ],
)
def test_a_manifest_reads_the_same_however_it_was_saved(tmp_path, name, text):
    assert_rows(saved(tmp_path, name, text))


def test_a_parquet_manifest(tmp_path):
    pq.write_table(pa.Table.from_pylist(ROWS), tmp_path / "m.parquet")
    assert_rows(tmp_path / "m.parquet")


def test_a_plain_list_and_a_repeated_row(tmp_path):
    found = entries(saved(tmp_path, "m.txt", "# today\na, b.wav\n\n/abs/c.jpg\na, b.wav\n"))
    assert [entry.id for entry in found] == [f"{tmp_path}/a, b.wav", "/abs/c.jpg"]


def test_a_stray_quote_in_a_tsv_swallows_no_row(tmp_path):
    found = entries(saved(tmp_path, "m.tsv", 'path\tsentence\na.mp3\t"Hola\nb.mp3\tadiós"\n'))
    assert [entry.metadata["sentence"] for entry in found] == ['"Hola', 'adiós"']


def test_ranges_and_tracks_are_part_of_the_default_id(tmp_path):
    rows = [{"offset": 1.5, "duration": 2}, {"start": "0:01:30,5", "audio_track": 1}, {"duration": 9}]
    manifest = saved(tmp_path, "m.jsonl", "\n".join(json.dumps({"audio_filepath": "/a.wav"} | row) for row in rows))
    assert [entry.id for entry in entries(manifest)] == ["/a.wav#t=1.5,3.5", "/a.wav#t=90.5&track=1", "/a.wav"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name,size\na.wav,3\n", "no header with a column for the file"),
        ("id,path\n1,a.wav\n1,b.wav\n", r"two different inputs, in row 2 of .* and row 3 of"),
        ("id,path\n1,\n", "row 2 names no file"),
        ("id,path\n1,a, b.wav\n", "line 2 has more cells"),
        ('id,path\n1,"a.wav\n2,b.wav\n', "line 2 has a stray quote"),
        ("path;start\na.wav;1,234\n", "has the time '1,234'"),
        ("path,start,end\na.wav,5,2\n", "does not end after it starts"),
        ("path,url\na.wav,b.wav\n", "both url and path"),
        ("path,language\na.wav,varios\n", "row 2 has the language 'varios'"),
        ("id,path\n", "no media files"),
    ],
)
def test_an_ambiguous_manifest_is_refused_with_its_cause(tmp_path, text, cause):
    with pytest.raises(UsageError, match=cause):
        entries(saved(tmp_path, "m.csv", text))


def test_a_folder_skips_only_hidden_files_sidecars_and_the_output(tmp_path):
    for name in ("a.WAV", "b/[1] c.odd", "b/no extension", "a.srt", ".hidden/d.wav", "._a.WAV", "out/_lock"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "b/circle").symlink_to(tmp_path)
    found = find_entries([str(tmp_path), f"{tmp_path}/*.WAV", f"{tmp_path}/b/[1] c.odd"], f"{tmp_path}/out")
    assert [entry.id for entry in found.entries.values()] == [
        f"{tmp_path}/{n}" for n in ("a.WAV", "b/[1] c.odd", "b/no extension")
    ]
    assert found.skipped == 4


@pytest.mark.parametrize(
    ("signed", "stored"),
    [
        ("https://h.test/a.mp3?X-Amz-Credential=K&X-Amz-Signature=S&versionId=3", "https://h.test/a.mp3?versionId=3"),
        ("https://h.test/a.mp3?sv=2026&se=2027&sp=r&sig=S", "https://h.test/a.mp3"),
        ("ftp://me:secret@h.test/a.mp3", "ftp://h.test/a.mp3"),
        ("https://h.test/get?sp=7", "https://h.test/get?sp=7"),
    ],
)
def test_secrets_in_a_url_are_used_but_never_stored(tmp_path, signed, stored):
    (entry,) = entries(saved(tmp_path, "m.txt", signed))
    assert (entry.id, entry.uri, entry.location) == (stored, stored, signed)
    assert redact(f"403 for '{signed}'") == f"403 for '{stored}'"


@pytest.mark.parametrize("manifest", ["example.csv", "example.jsonl"])
def test_the_example_manifests_name_real_files(manifest):
    assert [Path(entry.uri).is_file() for entry in entries(ROOT / "manifests" / manifest)] == [True, True]


@pytest.mark.parametrize("time", ["2.2E+01", "2.2e1", "220e-1"])
def test_a_time_may_be_in_a_spreadsheets_scientific_notation(tmp_path, time):
    (manifest := tmp_path / "list.csv").write_text(f"path,end\na.wav,{time}\n")
    assert [entry.end for entry in entries(manifest)] == [22]


def test_relative_paths_start_at_the_root_and_common_voice_finds_its_clips(tmp_path):
    (tmp_path / "clips").mkdir()
    manifest = saved(tmp_path, "test.tsv", "client_id\tpath\tsentence\tlocale\nc1\ta.mp3\tHola\tzh-CN\n")
    assert [(entry.uri, entry.language) for entry in entries(manifest)] == [(f"{tmp_path}/clips/a.mp3", "zh")]
    assert entries(manifest, root="s3://media/es")[0].uri == "s3://media/es/a.mp3"


def test_a_windows_path_and_a_prompt(tmp_path):
    (entry,) = entries(saved(tmp_path, "m.csv", "Path,Prompt\nfotos\\a.jpg,¿Qué dice el cartel?\n"))
    assert (entry.uri, entry.prompt) == (f"{tmp_path}/fotos/a.jpg", "¿Qué dice el cartel?")


@pytest.mark.parametrize("language", ["es", " ES", "es-MX", "es_419", "spa", "Spanish", "Español", "castellano"])
def test_a_language_is_understood_however_it_is_written(tmp_path, language):
    assert entries(saved(tmp_path, "m.csv", f"path,Language\na.wav,{language}\n"))[0].language == "es"
