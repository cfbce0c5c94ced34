"""Small synthetic inputs, one for each modality."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from tinyomni.model.hub.choice import ModelChoice
from tinyomni.model.hub.defaults import IMAGE_PROMPT, SPEECH_PROMPT, VIDEO_PROMPT
from tinyomni.records.geometry import Geometry
from tinyomni.records.request import Clip


@dataclass(frozen=True, eq=False)
class Sample:
    text: str
    sound: np.ndarray | None = None  # float32 at 16 kHz
    image: Image.Image | None = None  # of any size
    clip: Clip | None = None


def make_samples(choice: ModelChoice, seed: int = 0) -> dict[str, Sample]:
    family = choice.backbone.family
    sound, image = make_sound(3.0, seed), make_image(400, 300, seed)
    samples = {
        "image": Sample(IMAGE_PROMPT[family], image=image),
        # An odd count, so that the last frame has no partner.
        "video": Sample(VIDEO_PROMPT[family], clip=make_clip(choice.backbone.geometry(192 * 128), 3, seed)),
        "text": Sample("¿Cuál es la capital de Francia?"),
    }
    if choice.head.uses_backbone:
        samples["audio"] = Sample(SPEECH_PROMPT, sound=sound)
        samples["audio with image"] = Sample("Describe lo que se ve y se oye.", sound=sound, image=image)
    return samples


def parakeet_samples() -> dict[str, np.ndarray]:
    """Words, as it writes nothing for a buzz: a sentence of eSpeak NG's, and its start."""
    levels = np.load(Path(__file__).with_name("speech.npy"))
    sound = (np.sign(levels) * np.expm1(np.abs(levels) / 127 * np.log(256)) / 255).astype(np.float32)  # from μ-law
    return {"speech": sound, "short speech": sound[: len(sound) * 3 // 5]}


def make_sound(seconds: float, seed: int) -> np.ndarray:
    """A buzz that glides and pulses like a voice, over a little noise."""
    random, time = np.random.default_rng(seed), np.arange(round(seconds * 16_000)) / 16_000
    phase = 2 * np.pi * (random.uniform(90, 240) * time + 5 * np.sin(random.uniform(2, 6) * time))
    buzz = sum(random.uniform(0, 0.1) * np.sin(harmonic * phase) for harmonic in range(1, 12))
    return (buzz * np.sin(random.uniform(6, 12) * time) ** 2 + random.normal(0, 0.003, len(time))).astype(np.float32)


def make_image(width: int, height: int, seed: int) -> Image.Image:
    """Smooth patches of colour."""
    colours = np.random.default_rng(seed).integers(0, 256, (9, 12, 3), np.uint8)
    return Image.fromarray(colours).resize((width, height), Image.Resampling.BICUBIC)


def make_clip(geometry: Geometry, count: int, seed: int) -> Clip:
    frames = [np.asarray(make_image(*geometry.fit(640, 360), seed + index + 1)) for index in range(count)]
    return Clip(np.stack(frames), tuple(61.5 + 1.25 * index for index in range(count)))
