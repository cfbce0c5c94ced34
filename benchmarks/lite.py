"""Real weights on real files, from path to text: speech against faster-whisper, captions against transformers."""

import json
import re
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate, pairwise
from pathlib import Path
from statistics import fmean
from typing import Any

import jiwer
import librosa
import numpy as np
import torch
import transformers
from ctranslate2.converters import TransformersConverter
from faster_whisper import BatchedInferencePipeline, WhisperModel
from PIL import Image

from benchmarks.bare import Bare
from benchmarks.timing import Row, timed
from tinyomni.model.nn.placement import Placement
from tinyomni.settings import ResolvedSettings, Settings

_BATCH, _RATE = 8, 16_000
_INT8: dict[str, Any] = {"precision": "int8"}
_THIN: dict[str, Any] = {"thin_padding": True}
_READ_SPEECH = ("long_asterisk_demo-instruct.wav", "long_mexico_agruras.mp3", "long_venezuela_big_bang.mp3")
_GREEDY = {"language": "es", "beam_size": 1, "temperature": 0, "without_timestamps": True}


def speech_rows(corpus: Path) -> Iterator[Row]:
    lines = (corpus / "speech/references.jsonl").read_text().splitlines()
    truth = {corpus / "speech" / line["path"]: line.get("text") for line in map(json.loads, lines)}
    clips = [path for path in truth if path.name.startswith("common_voice_es")]
    recordings = [corpus / "speech" / name for name in _READ_SPEECH]
    with tempfile.TemporaryDirectory() as folder:
        source = str(_settings({}).choice.whisper.folder())
        TransformersConverter(source, copy_files=["tokenizer.json"]).convert(folder, quantization="int8", force=True)
        peer = WhisperModel(folder, "cpu", compute_type="int8", cpu_threads=torch.get_num_threads())
    _clips_one_by_one(peer, clips[:1])
    works: list[tuple[str, list[Path], Any, Any]] = [
        ("short clip", clips, (_clips_one_by_one, _clips_batched), ({}, _INT8, _THIN, _INT8 | _THIN)),
        ("long recording", recordings, (_recordings_batched,), ({}, _INT8)),
    ]
    for work, paths, ways, settings in works:
        peer_s, theirs = min(timed(partial(way, peer, paths)) for way in ways)
        references = [truth[path] for path in paths]
        for options in settings:
            ours_s, ours = _ours(paths, options)
            note = f"WER {_wer(references, ours):.1%} against {_wer(references, theirs):.1%}"
            label = f"Whisper head, {work}, {_label(options)}"
            yield Row(label, ours_s / len(paths), "faster-whisper int8", peer_s / len(paths), note)


def caption_rows(corpus: Path) -> Iterator[Row]:
    lines = map(json.loads, (corpus / "images/references.jsonl").read_text().splitlines())
    truth = {corpus / "images" / line["path"]: line["captions"] for line in lines if line["path"].startswith("coco_")}
    paths, references, settings = list(truth), list(truth.values()), _settings({})
    folder = settings.choice.backbone.folder()
    model = transformers.AutoModelForImageTextToText.from_pretrained(folder, dtype=Placement.best().dtype)
    processor = transformers.AutoProcessor.from_pretrained(folder, padding_side="left")
    content = [{"type": "image"}, {"type": "text", "text": settings.prompts["page"]}]
    prompt = processor.apply_chat_template([{"role": "user", "content": content}], add_generation_prompt=True)

    def caption(some: Sequence[Path]) -> list[str]:
        images = [[Image.open(path).convert("RGB").resize((512, 512), Image.Resampling.LANCZOS)] for path in some]
        # One tile, straight from the source: by default the processor first enlarges each image to 2,048 pixels.
        options = {"do_image_splitting": False, "do_resize": False, "return_tensors": "pt"}
        inputs = processor(text=[prompt] * len(some), images=images, **options).to(model.dtype)
        tokens = model.generate(**inputs, do_sample=False, max_new_tokens=settings.max_caption_tokens)
        return processor.batch_decode(tokens[:, inputs["input_ids"].shape[1] :], skip_special_tokens=True)

    caption(paths[:1])
    peer_s, theirs = timed(lambda: [t for i in range(0, len(paths), _BATCH) for t in caption(paths[i : i + _BATCH])])
    for options in ({}, _INT8):
        ours_s, ours = _ours(paths, options)
        label = f"`lite` caption, {_label(options)}"
        note = f"keyword overlap {_overlap(references, ours)} against {_overlap(references, theirs)}"
        yield Row(label, ours_s / len(paths), f"transformers, batch {_BATCH}", peer_s / len(paths), note)


def _settings(options: dict[str, Any]) -> ResolvedSettings:
    return Settings.parse({"model": "lite", **options}).resolve()


def _label(options: dict[str, Any]) -> str:
    return Placement.best(options.get("precision", "auto")).precision + ", thin padding" * ("thin_padding" in options)


def _ours(paths: Sequence[Path], options: dict[str, Any]) -> tuple[float, list[str]]:
    bare = Bare(_settings(options))
    bare.texts(paths[:1], most_units=1)
    return timed(partial(bare.texts, paths))


def _sound(path: Path) -> np.ndarray:
    return librosa.load(path, sr=_RATE)[0]


def _clips_one_by_one(peer: WhisperModel, paths: Sequence[Path]) -> list[str]:
    return ["".join(segment.text for segment in peer.transcribe(_sound(path), **_GREEDY)[0]) for path in paths]


def _clips_batched(peer: WhisperModel, paths: Sequence[Path]) -> list[str]:
    """It batches only within one recording, so the clips are joined into one."""
    sounds = list(map(_sound, paths))
    edges = accumulate((len(sound) / _RATE for sound in sounds), initial=0.0)
    clips = [{"start": start, "end": end} for start, end in pairwise(edges)]
    batched = BatchedInferencePipeline(peer)
    segments, _ = batched.transcribe(np.concatenate(sounds), clip_timestamps=clips, batch_size=_BATCH, **_GREEDY)
    return [segment.text for segment in segments]


def _recordings_batched(peer: WhisperModel, paths: Sequence[Path]) -> list[str]:
    transcribe = partial(BatchedInferencePipeline(peer).transcribe, batch_size=_BATCH, **_GREEDY)
    return ["".join(segment.text for segment in transcribe(_sound(path))[0]) for path in paths]


def _wer(references: Sequence[str | None], texts: Sequence[str]) -> float:
    """In lower case, without punctuation, with accents. Files with no reference are left out."""
    pairs = [[re.sub(r"[^\w\s]", "", t.lower()) for t in (a, b)] for a, b in zip(references, texts, strict=True) if a]
    return jiwer.wer([reference for reference, _ in pairs], [text for _, text in pairs])


def _overlap(references: Sequence[list[str]], captions: Sequence[str]) -> str:
    """Of a caption's words of four letters or more, the share that people used for the same photo."""
    keywords = [
        [set(re.findall(r"[a-z]{4,}", text.lower())) for text in (" ".join(people), caption)]
        for people, caption in zip(references, captions, strict=True)
    ]
    shares = [len(people & ours) / max(1, len(ours)) for people, ours in keywords]
    return f"{fmean(shares):.2f} ({fmean(len(caption.split()) for caption in captions):.0f} words)"
