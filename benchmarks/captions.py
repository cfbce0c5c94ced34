"""Real weights on real files, from path to text: captions against transformers."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import transformers
from PIL import Image

from benchmarks.bare import Bare
from benchmarks.timing import Row, timed
from tinyomni.model.nn.placement import Placement
from tinyomni.settings import ResolvedSettings, Settings

_BATCH = 8
_INT8: dict[str, Any] = {"precision": "int8"}


def rows(corpus: Path) -> Iterator[Row]:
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
        label = f"`lite` caption, {Placement.best(options.get('precision', 'auto')).precision}"
        note = f"keyword overlap {_overlap(references, ours)} against {_overlap(references, theirs)}"
        yield Row(label, ours_s / len(paths), f"transformers, batch {_BATCH}", peer_s / len(paths), note)


def _settings(options: dict[str, Any]) -> ResolvedSettings:
    return Settings.parse({"model": "lite", **options}).resolve()


def _ours(paths: Sequence[Path], options: dict[str, Any]) -> tuple[float, list[str]]:
    bare = Bare(_settings(options))
    bare.texts(paths[:1], most_units=1)
    return timed(partial(bare.texts, paths))


def _overlap(references: Sequence[list[str]], captions: Sequence[str]) -> str:
    """Of a caption's words of four letters or more, the share that people used for the same photo."""
    keywords = [
        [set(re.findall(r"[a-z]{4,}", text.lower())) for text in (" ".join(people), caption)]
        for people, caption in zip(references, captions, strict=True)
    ]
    shares = [len(people & ours) / max(1, len(ours)) for people, ours in keywords]
    return f"{fmean(shares):.2f} ({fmean(len(caption.split()) for caption in captions):.0f} words)"
