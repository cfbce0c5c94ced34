from contextlib import nullcontext
from pathlib import Path

import pyarrow as pa
import pytest
from hypothesis import HealthCheck, settings

from tinyomni.model.choice import choose_model
from tinyomni.model.heads import Heads
from tinyomni.model.loading import quiet_transformers
from tinyomni.model.random_checkpoint import SIZES, write_fused, write_whisper

from .servers import s3_server
from .support import FP32, ROOT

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

    def spread(_, make_worker, blocks):
        return pa.concat_tables(map(make_worker(), reversed(blocks)))

    monkeypatch.setattr("tinyomni.pipeline.spread.spreading", lambda _: nullcontext(spread))


@pytest.fixture(scope="session")
def quick(make_tiny):
    """Options under which a clip takes milliseconds."""
    choice = make_tiny("relu-pool")
    models = {"model": choice.backbone.name, "whisper": choice.whisper.name, "trust_remote_code": True}
    return models | {"precision": "fp32", "max_speech_tokens": 4, "max_caption_tokens": 4, "window_s": 2.5}


@pytest.fixture(scope="session")
def lite():
    return Heads(choose_model("lite"), FP32)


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
