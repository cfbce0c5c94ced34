"""`check-model` must pass a sound engine and catch each kind of fault."""

import pytest

from tests.support import cli
from tinyomni import JobError
from tinyomni.check.compare import compare
from tinyomni.check.verdict import require_agreement
from tinyomni.model.nn import decoder
from tinyomni.model.speech import whisper_encoder
from tinyomni.model.vlm import backbone, qwen


def test_the_command_reports_every_modality(tiny):
    done = cli("check-model", "--model", tiny.backbone.name, "--whisper", tiny.whisper.name, "--trust-remote-code")
    assert done.returncode == 0, done.stderr
    for modality in ("audio", "audio with image", "image", "video", "text"):
        for aspect in ("prompt ids", "fp32 logits"):
            assert f"{modality:18}{aspect}" in done.stdout
    assert "pixels" in done.stdout and "DIFFERS" not in done.stdout


@pytest.mark.parametrize(
    ("owner", "name", "fault", "caught"),
    [
        (qwen, "normalize", lambda pixels: pixels.flip(-1), "image: pixels"),
        (qwen, "fmean", lambda seconds: seconds + 1, "video: prompt ids"),
        (whisper_encoder, "padded_mel", lambda mel: mel * 0.9, "audio: fp32 logits"),
        (decoder.Rope, "angles", lambda angles: angles * 1.01, "text: fp32 logits"),
        (backbone.Backbone, "_chat", lambda text: text.replace("user", "User"), "text: prompt ids"),
    ],
)
def test_a_fault_is_caught(tiny_head, monkeypatch, owner, name, fault, caught):
    choice, right = tiny_head[0], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: fault(right(*given)))
    with pytest.raises(JobError, match=caught):
        require_agreement(choice, compare(choice, "fp32"))
