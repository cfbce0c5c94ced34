from contextlib import nullcontext
from pathlib import Path

import pyarrow as pa
import pytest
from hypothesis import HealthCheck, settings

from tests.servers import s3_server
from tests.support import FP32, ROOT, rows_for, speech, write_media
from tinyomni.check.samples import make_image
from tinyomni.engine.runner import Runner
from tinyomni.model.heads import Heads
from tinyomni.model.hub.choice import choose_model
from tinyomni.model.loading import quiet_transformers
from tinyomni.model.random_checkpoint import SIZES, write_fused, write_whisper
from tinyomni.pipeline.flow import Flow
from tinyomni.rows.row import ROLE_COLUMNS

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")
quiet_transformers()


@pytest.fixture(scope="session", autouse=True)
def _own_check_records(tmp_path_factory):
    """Jobs started by tests keep their records of checked models out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_ASSETS_CACHE", folder := str(tmp_path_factory.mktemp("assets")))
        patch.setattr("tinyomni.check.verdict.HF_ASSETS_CACHE", folder)
        patch.delenv("RAY_ADDRESS", raising=False)
        yield


@pytest.fixture(scope="session")
def corpus() -> Path:
    if not (folder := ROOT.parent / "shared/corpus").is_dir():
        pytest.skip("the corpus of real files is not at ../shared/corpus")
    return folder


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    """A server on loopback, which the environment names. Its bucket is s3://archive."""
    with pytest.MonkeyPatch.context() as patch, s3_server(tmp_path_factory.mktemp("s3"), patch) as storage:
        yield storage


@pytest.fixture(params=["disk", "s3"])
def out(request, tmp_path):
    if request.param == "disk":
        return str(tmp_path / "out")
    request.getfixturevalue("s3")
    return f"s3://archive/{tmp_path.name}/out"


@pytest.fixture
def no_ray_export(monkeypatch):
    """Exports with everything real, but for Ray's part in carrying blocks."""

    def map_here(_, make_worker, blocks):
        return pa.concat_tables(map(make_worker(), reversed(blocks)))

    monkeypatch.setattr("tinyomni.pipeline.actor_map.actor_session", lambda _: nullcontext(map_here))


@pytest.fixture(scope="session")
def quick(make_tiny):
    """Options under which a clip takes milliseconds."""
    choice = make_tiny("relu-pool")
    models = {"model": choice.backbone.name, "whisper": choice.whisper.name, "trust_remote_code": True}
    return models | {"precision": "fp32", "max_speech_tokens": 4, "max_caption_tokens": 4, "window_s": 2.5}


@pytest.fixture(scope="session")
def lite():
    return Heads(choose_model("lite", asr="whisper"), FP32)


@pytest.fixture(scope="session")
def cascade():
    """As a `lite` job runs it."""
    return Runner(Heads.best(choose_model("lite"), "auto", thin_padding=True))


@pytest.fixture(scope="session")
def make_tiny(tmp_path_factory):
    whisper = write_whisper(tmp_path_factory.mktemp("whisper"))

    def make(projector="gelu", seed=0):
        fused = write_fused(
            tmp_path_factory.mktemp("fused"), "tiny", projector, SIZES["tiny"]["whisper"]["width"], seed
        )
        return choose_model(str(fused), whisper=str(whisper), trust_remote_code=True)

    return make


@pytest.fixture(scope="session")
def tiny(make_tiny):
    return make_tiny()


@pytest.fixture(scope="session")
def tiny_head(make_tiny):
    """With the pooling projector, whose short prompts keep property tests quick."""
    choice = make_tiny("relu-pool")
    return choice, Heads(choice, FP32).backbone


@pytest.fixture(scope="session")
def tiny_options(tiny):
    """Random weights never stop by themselves, so they get small limits."""
    models = ["--model", tiny.backbone.name, "--whisper", tiny.whisper.name, "--trust-remote-code"]
    return [*models, "--precision", "fp32", "--max-speech-tokens", "6", "--max-caption-tokens", "6"]


@pytest.fixture
def media(tmp_path):
    (folder := tmp_path / "media").mkdir()
    write_media(folder / "talk.wav", speech(1))
    write_media(folder / "film.mkv", speech(1, 5), shots=[(make_image(64, 48, 1), 1)])
    make_image(64, 64, 0).save(folder / "photo.png")
    return folder


@pytest.fixture
def no_ray(monkeypatch, request):
    """The job with everything real, but for Ray's part in carrying units. Gives the ids that each run did."""
    runs, runners = [], {}

    def run(self):
        choice = self.settings.choice
        is_cascade = choice.asr == "cascade"
        runner = (
            request.getfixturevalue("cascade")
            if is_cascade
            else runners.setdefault(choice, Runner(Heads(choice, FP32)))
        )
        runs.append([task.entry.id.rpartition("/")[2] for task in self.assembly.unfinished.values()])
        for task in self.assembly.unfinished.values():
            (row,) = rows_for(runner, self.settings, [task.entry])
            self.writer.add(task, row | dict.fromkeys(ROLE_COLUMNS.get(task.kept_role, ())))
            self.summary.add(row)

    monkeypatch.setattr(Flow, "run", run)
    return runs
