import pytest

from tests.support import rows_of, speech, write_media
from tinyomni.check.samples import make_image
from tinyomni.engine.runner import Runner
from tinyomni.model.heads import Heads
from tinyomni.model.placement import Placement
from tinyomni.pipeline import flow
from tinyomni.store.schema import ROLE_COLUMNS


@pytest.fixture
def media(tmp_path):
    (folder := tmp_path / "media").mkdir()
    write_media(folder / "talk.wav", speech(1))
    write_media(folder / "film.mkv", speech(1, 5), shots=[(make_image(64, 48, 1), 1)])
    make_image(64, 64, 0).save(folder / "photo.png")
    return folder


@pytest.fixture
def no_ray(monkeypatch):
    """The job with everything real, but for Ray's part in carrying units. Gives the ids that each run did."""
    runs, runners = [], {}

    def run(self):
        choice = self.recipe.choice
        runner = runners.setdefault(choice, Runner(Heads(choice, Placement.best("fp32"))))
        runs.append([work.entry.id.rpartition("/")[2] for work in self.assembly.unfinished.values()])
        for work in self.assembly.unfinished.values():
            (row,) = rows_of(runner, self.recipe, work.entry.location, given_id=work.entry.id, start=work.entry.start)
            self.writer.add(work, row | dict.fromkeys(ROLE_COLUMNS.get(work.kept_role, ())))
            self.summary.add(row)

    monkeypatch.setattr(flow.Flow, "run", run)
    return runs
