import json

import pytest

from tests.outputs import MARKUP, command, failed, page, row, said, shown, store


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    text = "El año pasado, ¡CANCIÓN del pingüino!"
    words = [{"start": 70.0 + n, "end": 71.0 + n, "text": word} for n, word in enumerate(text.split())]
    rows = [
        row("/talk", [said(1, 2, "Cancioncita."), said(70, 76, text, words=words), said(80, 82, "我喜欢猫。")]),
        row("/film", [], [shown(5, 9, "Un nin\u0303o y una cancio\u0301n.")]),
        row("/book", pages=[page("Un ano."), page(f"Gato {MARKUP}", 2)]),
        row("/redone", [said(0, 1, "Canción vieja.")]),
    ]
    store(folder := tmp_path_factory.mktemp("out"), rows)
    return store(folder, [failed("/redone")], run=2)


@pytest.mark.parametrize(
    ("query", "places"),
    [
        ("cancion", [("/film", 5), ("/talk", 73)]),
        ("CANCIÓN*", [("/film", 5), ("/talk", 1), ("/talk", 73)]),
        ("pinguino pasado", [("/talk", 75)]),
        ('"pasado cancion"', [("/talk", 72)]),
        ('"cancion pasado"', []),
        ("año", [("/talk", 71)]),
        ("ano", [("/book", None), ("/talk", 71)]),
        ("niño", [("/film", 5)]),
        ("喜欢", [("/talk", 80)]),
        ("ato", []),
        ("g.to", []),
        ("(gato)|", [("/book", None)]),
    ],
)
def test_words_are_found_whatever_their_case_and_accents(results, query, places):
    found = json.loads(command("search", results, query, "--json").stdout)
    assert [(hit["uri"], hit["time"]) for hit in found["hits"]] == places and found["total"] == len(places)


def test_lines_give_the_file_the_time_and_the_context(results):
    done = command("search", results, "cancion", "--limit=1")
    assert done.stdout == "/film  0:00:05  shows: Un nin\u0303o y una cancio\u0301n.\n" and "Found 2" in done.stderr
    line = command("search", results, "an8").stdout
    assert line.startswith("/book  page 2  shows: Gato <img") and "\x1b" not in line
    assert command("search", results, "?!").exit_code == 2
