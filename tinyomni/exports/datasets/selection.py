"""Decides from the rows alone which sentences, pictures and scenes go into a dataset, and counts the others."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tinyomni.errors import UsageError
from tinyomni.exports.config import ExportConfig
from tinyomni.media.replay import REPLAY_COLUMNS
from tinyomni.media.video.scenes import MAX_SCENE_S
from tinyomni.model.hub.defaults import AV_PROMPT, FUSED_LANGUAGE, SPEECH_PROMPT, VIDEO_PROMPT
from tinyomni.model.hub.speech_heads import FIRST_HEADS
from tinyomni.store.columns import tally, unnest, with_columns
from tinyomni.store.parts import settings_of
from tinyomni.store.reading import scan
from tinyomni.text.languages import language_code

_FILE_COLUMNS = ["id", *REPLAY_COLUMNS, "status", "run_id", "metadata"]
_COLUMNS = [*_FILE_COLUMNS, "kind", "prompt", "model", "segments", "second_opinions", "scenes", "pages"]
_PARTS = pa.schema(
    [(name, pa.int64()) for name in ("row", "index")]
    + [(name, pa.float64()) for name in ("start", "end", "confidence", "agreement")]
    + [(name, pa.string()) for name in ("kind", "text", "language", "prompt")]
)
_ANY_LANGUAGE_PROMPT = "Transcribe el siguiente audio:\n"  # the usual one asks for Spanish
_LENGTH = pc.field("end") - pc.field("start")


@dataclass
class Selection:
    config: ExportConfig
    samples: pa.Table = field(init=False)  # a file's together, and files in the order in which they were first done
    rows: int = 0
    failed_rows: int = 0
    has_opinions: bool = False
    models: Counter[str] = field(default_factory=Counter)
    dropped: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))  # by reason, then kind

    @classmethod
    def of(cls, config: ExportConfig) -> Selection:
        def gather(tables: Iterator[pa.Table]) -> Selection:
            selection = cls(config)
            found = [samples for table in tables for samples in selection._choose(table)]
            order = [(name, "ascending") for name in ("run_id", "id", "kind", "index")]
            selection.samples = pa.concat_tables(found).sort_by(order) if found else _PARTS.empty_table()
            return selection

        selection = scan(config.uri, _COLUMNS, gather)
        if config.min_agreement is not None and not selection.has_opinions:
            raise UsageError("--min-agreement needs two transcripts. Run the job with --second-opinion first.")
        return selection

    def drop(self, samples: pa.Table, is_dropped: Any, reason: str) -> pa.Table:
        """`is_dropped` is an expression or a mask, and never null."""
        if kinds := tally(
            samples.select([name for name in samples.column_names if name != "metadata"]).filter(is_dropped)["kind"]
        ):
            self.dropped[reason].update(kinds)
            return samples.filter(~is_dropped)
        return samples

    def _choose(self, table: pa.Table) -> Iterator[pa.Table]:
        wanted, settings = self.config.wanted_kinds, settings_of(table)
        self.rows += len(table)
        self.failed_rows += tally(table["status"]).get("error", 0)
        self.models.update(tally(table["model"]))
        self.has_opinions |= table["second_opinions"].null_count < len(table)
        chosen = {}
        if {"audio", "joint"} & set(wanted):
            chosen["audio"] = self._speech(table, settings["speech_prompt"])
        if "image" in wanted:
            chosen["image"] = self._usable(table, unnest(table, "pages"), "image", settings["image_prompt"])
        if {"scene", "joint"} & set(wanted):
            chosen["scene"] = self._usable(table, unnest(table, "scenes"), "scene", settings["video_prompt"])
        if "joint" in wanted and settings.get("av_captions"):
            chosen["joint"], chosen["scene"] = _heard_scenes(chosen["scene"], table)
        elif "joint" in wanted:
            chosen["joint"] = _said_in_scenes(chosen["scene"], chosen["audio"])
        files = table.select(_FILE_COLUMNS).replace_schema_metadata()
        for parts in (chosen[kind].select(_PARTS.names) for kind in wanted):
            columns = {name: parts[name] for name in _PARTS.names if name != "row"}
            yield pa.table(columns | dict(zip(files.column_names, files.take(parts["row"]).columns, strict=True)))

    def _usable(self, table: pa.Table, parts: pa.Table, kind: str, prompt: str) -> pa.Table:
        """The filters that hold for every kind."""
        config, rows = self.config, parts["row"]
        own_prompts = table["prompt"]
        if kind == "audio":  # a video's prompt is about its pictures, and only the fused head takes one
            is_asked = pc.and_(pc.equal(table["kind"], "audio"), FIRST_HEADS[settings_of(table)["asr"]].uses_backbone)
            own_prompts = pc.if_else(is_asked, own_prompts, None)
        columns = {
            "kind": pa.repeat(kind, len(parts)),
            "text": parts["text" if kind == "audio" else "caption"].fill_null(""),
            "prompt": own_prompts.fill_null(prompt).take(rows),
            "is_partial": pc.not_equal(table["status"], "ok").take(rows),
            "is_flagged": pc.greater(pc.list_value_length(parts["flags"]), 0),
            "is_foreign": _has_flag(parts["flags"], "other_language"),
        }
        stored = {
            f.name: parts[f.name] if f.name in parts.column_names else pa.nulls(len(parts), f.type) for f in _PARTS
        }
        parts = self.drop(pa.table(stored | columns), pc.field("text") == "", "no text")
        if kind == "audio" and config.language:  # then it alone says which language is the other
            code = language_code(config.language) or config.language
            parts = self.drop(parts, ~pc.field("language").isin([code]), "another language")
        else:
            parts = self.drop(parts, pc.field("is_foreign") & (not config.keep_flagged), "another language")
        if not config.keep_flagged:
            parts = self.drop(
                self.drop(parts, pc.field("is_partial"), "damaged file"), pc.field("is_flagged"), "flagged"
            )
        return self.drop(parts, pc.coalesce(pc.field("confidence"), 0.0) < config.min_confidence, "confidence")

    def _speech(self, table: pa.Table, prompt: str) -> pa.Table:
        config, parts, opinions = self.config, unnest(table, "segments"), unnest(table, "second_opinions")
        agreement = np.full(len(parts), np.nan)
        agreement[table["second_opinions"].is_valid().take(parts["row"])] = opinions["agreement"].to_numpy()
        parts = parts.append_column("agreement", pa.array(agreement, from_pandas=True))
        parts = self._usable(table, parts, "audio", prompt)
        is_misasked = pc.and_(pc.equal(parts["prompt"], SPEECH_PROMPT), pc.not_equal(parts["language"], FUSED_LANGUAGE))
        parts = with_columns(parts, prompt=pc.if_else(is_misasked, _ANY_LANGUAGE_PROMPT, parts["prompt"]))
        parts = self.drop(parts, (config.min_duration > _LENGTH) | (config.max_duration < _LENGTH), "duration")
        rate = pc.utf8_length(pc.field("text")) / _LENGTH
        parts = self.drop(parts, (rate < config.min_rate) | (rate > config.max_rate), "speaking rate")
        if config.min_agreement is None:
            return parts
        parts = self.drop(parts, pc.field("agreement").is_null(), "no second opinion")
        return self.drop(parts, pc.field("agreement") < config.min_agreement, "agreement")


def _has_flag(flags: pa.ChunkedArray, flag: str) -> pa.Array:
    lists = flags.combine_chunks()
    owners = pc.list_parent_indices(lists).filter(pc.equal(pc.list_flatten(lists), flag))
    return pc.is_in(pa.arange(0, len(lists)), owners)


def _heard_scenes(scenes: pa.Table, table: pa.Table) -> tuple[pa.Table, pa.Table]:
    """A caption that was made with the sound must be learned with it. The others are plain scenes."""
    has_sound = table["heard_track"].is_valid().take(scenes["row"])
    heard = scenes.filter(has_sound)
    end = pc.min_element_wise(heard["end"], pc.add(heard["start"], MAX_SCENE_S))
    return with_columns(heard, kind=pa.repeat("joint", len(heard)), end=end), scenes.filter(pc.invert(has_sound))


def _said_in_scenes(scenes: pa.Table, sentences: pa.Table) -> pa.Table:
    """Each scene with the longest sentence that is mostly said in it."""
    shown, said = ({name: parts[name].to_numpy() for name in ("row", "start", "end")} for parts in (scenes, sentences))
    span = 1 + max(shown["end"].max(initial=0), said["end"].max(initial=0))  # lays all files on one clock
    middles = said["row"] * span + (said["start"] + said["end"]) / 2
    owners = np.searchsorted(shown["row"] * span + shown["start"], middles, "right") - 1
    inside = np.flatnonzero((owners >= 0) & (middles < np.append(shown["row"] * span + shown["end"], 0)[owners]))
    longest_first = inside[np.argsort((said["start"] - said["end"])[inside], kind="stable")]
    owned, firsts = np.unique(owners[longest_first], return_index=True)
    scenes, sentences = scenes.take(owned), sentences.take(longest_first[firsts])
    is_usual = pc.equal(scenes["prompt"], VIDEO_PROMPT["qwen3_5"])  # others may not give Spanish
    return with_columns(
        sentences,
        kind=pa.repeat("joint", len(scenes)),
        text=pc.binary_join_element_wise(scenes["text"], "\nSe oye: «", sentences["text"], "»", ""),
        prompt=pc.if_else(
            is_usual, AV_PROMPT, pc.binary_join_element_wise(scenes["prompt"], "Añade lo que se oye.", " ")
        ),
        confidence=pc.min_element_wise(scenes["confidence"], sentences["confidence"]),
    )
