"""The finished units of a stopped file outlive other runs, new settings and damage beside them."""

import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tinyomni
from tinyomni.pipeline.flow import Flow
from tinyomni.records.result import Segment, UnitResult
from tinyomni.settings import EFFECTS, Affects, ResolvedSettings
from tinyomni.store.saved_units import Page, SavedFile, SavedUnit

SEGMENTS = st.builds(Segment, **dict.fromkeys(Segment.__dataclass_fields__, ...))
RESULTS = st.builds(
    UnitResult,
    **dict.fromkeys(UnitResult.__dataclass_fields__, ...)
    | {"error": st.none(), "segments": st.lists(SEGMENTS, max_size=2).map(tuple)},
)
SPEECH = UnitResult((Segment(0, 1, "Hola."),), role="speech")
SCENE = UnitResult((Segment(0, 0, "Un gato."),), role="scene")


@given(RESULTS)
def test_every_field_of_a_result_is_saved(result):
    page = Page(settings={}, files=[SavedFile(key="", units={0: SavedUnit.model_validate(result)})])
    assert repr(Page.decode(page.encode()).files[0].units[0].result()) == repr(result)  # NaN is not equal to itself


@pytest.fixture
def stopped(media, tmp_path, quick, no_ray, monkeypatch):
    """Stops a run of the film after two units. Gives a way to run the film up to what is restored for it."""
    out, restored = tmp_path / "out", []

    def save_and_stop(flow):
        (task,) = flow.assembly.unfinished.values()
        restored.append(task.results)
        for index, result in enumerate([SPEECH, SCENE] * (len(restored) == 1)):
            flow.writer.journal.add(task, index, result)
        raise KeyboardInterrupt

    def resume(**options):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Flow, "run", save_and_stop)
            tinyomni.run(media / "film.mkv", out, **quick | options, redo_stale=True)
        return list(restored[-1].values())

    resume()
    return resume


def test_a_run_on_other_inputs_leaves_them_and_finishing_removes_them(stopped, media, tmp_path, quick):
    tinyomni.run(media / "talk.wav", tmp_path / "out", **quick)
    assert stopped() == [SPEECH, SCENE]
    tinyomni.run(media, tmp_path / "out", **quick)
    assert not any((tmp_path / "out/_units").iterdir())


def test_a_changed_setting_voids_only_the_units_that_it_affects(stopped):
    assert stopped(video_prompt="¿Qué pasa?") == [SPEECH]
    assert stopped(word_times=True) == [SCENE]
    assert stopped(image_prompt="¿Qué hay?") == [SPEECH, SCENE]


def test_a_new_setting_voids_none(stopped, monkeypatch):
    stored = ResolvedSettings.stored
    monkeypatch.setattr(ResolvedSettings, "stored", lambda settings: stored(settings) | {"beams": 4})
    monkeypatch.setattr("tinyomni.plan.staleness.EFFECTS", EFFECTS | {"beams": [Affects("speech", "scene")]})
    assert stopped() == [SPEECH, SCENE]


@pytest.mark.parametrize(
    "damage",
    [
        lambda page: page[:10] + b"\xff" * 20 + page[30:],
        lambda page: page[:-9],
        lambda _: b"",
        lambda _: gzip.compress(b"[1]"),
        lambda _: gzip.compress(b'{"key": {"0": {"role": "speech"}}}'),
        lambda page: gzip.compress(gzip.decompress(page).replace(b'"segments"', b'"sentences"')),
    ],
)
def test_a_damaged_page_is_named_and_costs_only_its_own_units(stopped, tmp_path, capsys, damage):
    (page,) = (tmp_path / "out/_units").iterdir()
    page.with_name("z.json.gz").write_bytes(damage(page.read_bytes()))
    assert stopped() == [SPEECH, SCENE]
    assert "_units/z.json.gz" in capsys.readouterr().err and list(page.parent.iterdir()) == [page]
