from dataclasses import replace

from tests.support import SETTINGS, speech, write_media
from tinyomni.catalog.manifest import make_entry
from tinyomni.check.samples import make_image
from tinyomni.pipeline.actors import DecodeActor
from tinyomni.pipeline.messages import pack, unpack
from tinyomni.records.result import Segment, UnitResult
from tinyomni.records.task import FileTask


def test_the_model_is_sent_neither_kept_text_nor_units_saved_from_the_same_file(tmp_path):
    shots = [(make_image(64, 48, seed), 4) for seed in range(3)]
    entry, actor = make_entry(str(write_media(tmp_path / "a.mkv", speech(12), shots=shots))), DecodeActor(SETTINGS, 1)

    def bodies(**results):
        work = FileTask(entry, kept_role="speech", **results)
        return [message.body for block in actor(pack([(0, work)])) for message in unpack(block)][:-1]

    try:
        units = bodies()
        assert [unit.role for unit in units] == ["scene"] * 3
        saved = [UnitResult((Segment(0, 0, "Saved."),)).for_unit(unit) for unit in units]
        results = {0: saved[0], 1: replace(saved[1], source_version="older"), 2: saved[0]}
        assert [body == saved[0] for body in bodies(results=results)] == [True, False, False]
    finally:
        actor.decoder.close()
