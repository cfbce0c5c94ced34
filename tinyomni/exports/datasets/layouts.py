"""The four layouts. Each turns a shard's samples into files, and into lines of its split's manifest."""

import io
import json
import tarfile
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from tinyomni.records.request import SAMPLE_RATE
from tinyomni.storage.unfinished import DATA

Sample = dict[str, Any]
Shard = tuple[dict[str, bytes], list[str]]

_TEXT, _NUMBER = pa.string(), pa.float64()
_FACTS = pa.schema(
    [(name, _TEXT) for name in ("key", "kind", "text", "language", "source_id", "source_uri")]
    + [(name, _NUMBER) for name in ("start", "end", "confidence", "agreement")]
    + [("page", pa.int64())]
)
SAMPLES = pa.schema(
    [
        *_FACTS,
        ("number", pa.int64()),
        ("prompt", _TEXT),
        ("metadata", pa.map_(_TEXT, _TEXT)),
        ("sound", pa.binary()),
        ("pictures", pa.list_(pa.binary())),
        ("times", pa.list_(_NUMBER)),
    ]
)
_FILE = pa.struct([("bytes", pa.binary()), ("path", _TEXT)])
_IMAGE = {"_type": "Image"}
_HF_MEDIA = {  # a column's name and type, and its feature as `datasets` writes it
    "audio": ("audio", _FILE, {"_type": "Audio", "sampling_rate": SAMPLE_RATE}),
    "image": ("image", _FILE, _IMAGE),
    "scene": ("frames", pa.list_(_FILE), {"_type": "List", "feature": _IMAGE}),
}
_HF_GROUP_ROWS = 100  # readers load a whole group for one row


def _facts(sample: Sample) -> dict[str, Any]:
    """Manifest columns go as one JSON text: they differ between files, and readers want one schema."""
    return {name: sample[name] for name in _FACTS.names} | {
        "metadata": json.dumps(sample["metadata"], ensure_ascii=False)
    }


def _media(sample: Sample, sound_extension: str) -> dict[str, bytes]:
    """By file name."""
    key, is_still = sample["key"], sample["kind"] == "image"
    pictures = {f"{key}.jpg" if is_still else f"{key}.{n:02}.jpg": each for n, each in enumerate(sample["pictures"])}
    return pictures | ({f"{key}.{sound_extension}": sample["sound"]} if sample["sound"] else {})


def _loose(sample: Sample, sound_extension: str) -> dict[str, bytes]:
    return {f"{DATA}/{name[:2]}/{name}": content for name, content in _media(sample, sound_extension).items()}


def _line(record: dict[str, Any]) -> str:
    # Python's splitlines, which some readers use, also breaks at these three.
    text = json.dumps(record, ensure_ascii=False)
    return text.replace("\x85", r"\u0085").replace("\u2028", r"\u2028").replace("\u2029", r"\u2029") + "\n"


def _webdataset(name: str, samples: Sequence[Sample]) -> Shard:
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w", format=tarfile.USTAR_FORMAT) as tar:
        for sample in samples:
            texts = {"txt": sample["text"], "json": _line(_facts(sample) | {"times": sample["times"]})}
            members = _media(sample, "flac") | {f"{sample['key']}.{end}": text.encode() for end, text in texts.items()}
            for member, content in members.items():
                (info := tarfile.TarInfo(member)).size = len(content)
                tar.addfile(info, io.BytesIO(content))
    return {f"{DATA}/{name}.tar": buffer.getvalue()}, []


def _hf(name: str, samples: Sequence[Sample]) -> Shard:
    column, column_type, feature = _HF_MEDIA[kind := samples[0]["kind"]]
    records = []
    for sample in samples:
        files = [{"bytes": content, "path": path} for path, content in _media(sample, "flac").items()]
        records.append(_facts(sample) | {column: files if kind == "scene" else files[0], "times": sample["times"]})
    fields = [(column, column_type), *_FACTS, ("metadata", _TEXT), *[SAMPLES.field("times")] * (kind == "scene")]
    schema = pa.schema(fields, {"huggingface": json.dumps({"info": {"features": {column: feature}}})})
    pq.write_table(pa.Table.from_pylist(records, schema), buffer := io.BytesIO(), _HF_GROUP_ROWS, use_dictionary=False)
    return {f"{DATA}/{name}.parquet": buffer.getvalue()}, []


def _nemo(_: str, samples: Sequence[Sample]) -> Shard:
    files, lines = dict[str, bytes](), []
    for sample in samples:
        files |= (clip := _loose(sample, "wav"))
        duration = round((sample["end"] - sample["start"]) * SAMPLE_RATE) / SAMPLE_RATE
        # Its times in the source get other names, or a reader would look for them in the clip.
        facts = {
            f"source_{name}" if name in ("start", "end") else name: value for name, value in _facts(sample).items()
        }
        facts["lang"] = facts.pop("language")
        lines.append(_line({"audio_filepath": next(iter(clip)), "duration": duration} | facts))
    return files, lines


def _sft(_: str, samples: Sequence[Sample]) -> Shard:
    files, lines = dict[str, bytes](), []
    for sample in samples:
        files |= (media := _loose(sample, "flac"))
        paths, content = list(media), list[dict[str, Any]]()
        if sample["kind"] == "image":
            content.append({"type": "image", "image": paths[0]})
        elif frames := paths[: len(sample["pictures"])]:
            content.append({"type": "video", "video": frames} | {key: sample[key] for key in ("times", "start", "end")})
        if sample["sound"]:
            content.append({"type": "audio", "audio": paths[-1]})
        messages = [
            {"role": "user", "content": [*content, {"type": "text", "text": sample["prompt"]}]},
            {"role": "assistant", "content": [{"type": "text", "text": sample["text"]}]},
        ]
        lines.append(_line({"messages": messages} | _facts(sample)))
    return files, lines


class Layout(NamedTuple):
    shard: Callable[[str, Sequence[Sample]], Shard]
    sound: str  # the clips' extension
    description: str


LAYOUTS = {
    "webdataset": Layout(_webdataset, "flac", f"Tar shards, as `{DATA}/SPLIT/KIND-NUMBER.tar`."),
    "hf": Layout(_hf, "flac", "Parquet with one configuration for each kind: `load_dataset(FOLDER, KIND)`."),
    "nemo": Layout(_nemo, "wav", "A manifest for each split, `SPLIT.jsonl`, with paths from this folder."),
    "sft": Layout(_sft, "flac", "Chat records for each split, in `SPLIT.jsonl`, with paths from this folder."),
}
