"""A glossary grows night by night, with the real cascade."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tinyomni
from tests.plan.test_nightly import plainly
from tests.support import SAMPLES
from tinyomni.catalog.terms import read_glossary
from tinyomni.text.glossary import Glossary
from tinyomni.text.sentences import split_words


def terms_near(text, *terms):
    return [(each.term, each.text) for each in Glossary(terms).spellings(split_words(text), "es")]


def test_a_term_is_near_its_misspellings_and_not_near_everyday_words():
    assert terms_near("Lo dijo «Morosóli», ayer.", "Morosoli") == [("Morosoli", " «Morosoli»,")]
    assert terms_near("Vive en Balle du par.", "Valledupar") == [("Valledupar", " Valledupar.")]
    assert terms_near("Habló de Bradomín y de la rosa.", "Bradomín", "Rosa") == []
    assert terms_near("Nadie lo sabe, y será tarde.", "Nadine", "Sena") == []


@given(st.text(min_size=1).filter(str.split), st.lists(st.text(max_size=12), min_size=1, max_size=4))
def test_any_text_and_terms_give_places_in_the_text(text, terms):
    words = split_words(text.strip())
    if words and (glossary := Glossary(terms)):
        assert all(0 <= each.first < each.last <= len(words) for each in glossary.spellings(words, None))


def test_a_glossary_as_people_save_it(tmp_path):
    (path := tmp_path / "names.csv").write_bytes(
        '\ufeff# names\r\n Ávila ;;\r\n\r\n"Pérez, Ana"\r\nA\u0301vila\r\n'.encode()
    )
    assert read_glossary(str(path)).terms == ("Pérez, Ana", "Ávila")
    for content, cause in ((b"\xc1vila", "not UTF-8"), (b"x" * 101, "one term a line")):
        path.write_bytes(content)
        with pytest.raises(tinyomni.UsageError, match=cause):
            read_glossary(str(path))


def test_a_new_name_stops_no_run_and_redoes_only_the_rows_near_it(tmp_path, no_ray):
    manifest, names, out = tmp_path / "list.csv", tmp_path / "names.txt", tmp_path / "out"

    def run(terms, own="", **options):
        names.write_text("\n".join(terms))
        manifest.write_text(f"path,Glossary\n{SAMPLES}/bienvenida.opus,\n{SAMPLES}/narracion.opus,{own}\n")
        return tinyomni.run(manifest, out, model="lite", glossary=names, **options).planned

    assert run(["Yokohama"]) == {"new": 2}
    before = plainly(out)
    assert run(["Yokohama", "Bibliotheka"], "Tassa; Oslo") == {}
    assert run(["Yokohama", "Bibliotheka"], redo_stale=True) == {"terms": 1}
    assert run(["Yokohama", "Bibliotheka", "Kioto"], redo_stale=True) == {}
    assert run(["Yokohama", "Bibliotheka"], "Tassa; Oslo", redo_stale=True) == {"terms": 1}
    assert run(["Yokohama", "Bibliotheka"], "Tassa; Oslo", redo_stale=True) == {}
    assert no_ray[1:] == [["bienvenida.opus"], ["narracion.opus"]]
    after = plainly(out)
    assert after["narracion.opus"]["terms"] == ["Oslo", "Tassa"]
    assert after["bienvenida.opus"]["glossary"] not in (None, before["bienvenida.opus"]["glossary"])


def test_the_fused_head_refuses_a_glossary(media, tmp_path, quick):
    (names := tmp_path / "names.txt").write_text("Ávila")
    with pytest.raises(tinyomni.UsageError, match="takes no --glossary"):
        tinyomni.run(media, tmp_path / "out", **quick, glossary=names)
