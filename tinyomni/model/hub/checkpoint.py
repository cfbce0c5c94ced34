"""Finds a model's files and reads what the driver needs from them, without importing torch."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import huggingface_hub as hub

from tinyomni.errors import UsageError
from tinyomni.model.hub.defaults import ALIASES
from tinyomni.records.geometry import Geometry

PROJECTOR_CODE = "audio_projector.py"
PROJECTOR_WEIGHTS = "audio_projector.pt"
OWN_PROJECTOR_CONFIG, OWN_PROJECTOR_WEIGHTS = "projector.json", "projector.safetensors"
_RESAMPLE_BICUBIC = 3


def _is_needed(name: str) -> bool:
    loadable = name.endswith((".json", ".jinja", ".safetensors"))
    return "/" not in name and (loadable or name in {"merges.txt", PROJECTOR_CODE, PROJECTOR_WEIGHTS})


@dataclass(frozen=True)
class Checkpoint:
    """One fixed version of a model: a hub commit, or a folder with a digest of its files."""

    name: str
    revision: str
    files: tuple[str, ...]
    is_local: bool

    @classmethod
    def resolve(cls, name: str, pinned: Iterable["Checkpoint"] = ()) -> "Checkpoint":
        """A hub name means its pinned revision, unless it names another after an @."""
        if name.startswith(("/", ".")) or (name not in ALIASES and Path(name).is_dir()):
            try:
                return cls._of_folder(name)
            except OSError as error:
                is_absent = isinstance(error, FileNotFoundError) and error.filename == str(Path(name))
                problem = "does not exist" if is_absent else f"cannot be read ({error})"
                raise UsageError(f"The model folder {name} {problem}. Check the path.") from None
        repository, _, revision = name.partition("@")
        repository = ALIASES.get(repository, repository)
        same = (pin for pin in pinned if pin.name == repository and not pin.is_local and revision in ("", pin.revision))
        return next(same, None) or cls._of_hub(repository, revision or None)

    @classmethod
    def _of_folder(cls, name: str) -> "Checkpoint":
        paths = sorted(path for path in Path(name).iterdir() if _is_needed(path.name))
        digest = hashlib.sha256()
        for path in paths:
            with path.open("rb") as file:
                digest.update(path.name.encode() + hashlib.file_digest(file, "sha256").digest())
        return cls(name, digest.hexdigest()[:40], tuple(path.name for path in paths), is_local=True)

    @classmethod
    def _of_hub(cls, name: str, revision: str | None) -> "Checkpoint":
        try:
            snapshot = Path(hub.hf_hub_download(name, "config.json", revision=revision)).parent
        except Exception as error:
            raise _unavailable(name, error) from error
        try:
            names = [
                sibling.rfilename for sibling in hub.model_info(name, revision=snapshot.name, timeout=30).siblings or []
            ]
        except Exception:  # the hub is out of reach, and an earlier download serves
            names = [path.name for path in snapshot.iterdir()]
        return cls(name, snapshot.name, tuple(sorted(filter(_is_needed, names))), is_local=False)

    def __post_init__(self) -> None:
        if "config.json" not in self.files or not any(name.endswith(".safetensors") for name in self.files):
            raise UsageError(
                f"The model {self.name} lacks config.json or its .safetensors weights. "
                "Name a complete checkpoint, or go online so that it can be downloaded."
            )

    def __str__(self) -> str:
        return f"{self.name}@{self.revision[:12]}"

    @property
    def address(self) -> str:
        """What finds this version again, from any working folder."""
        return str(Path(self.name).absolute()) if self.is_local else f"{self.name}@{self.revision}"

    @property
    def has_projector(self) -> bool:
        return any(name in self.files for name in (PROJECTOR_CODE, PROJECTOR_WEIGHTS, OWN_PROJECTOR_CONFIG))

    def path(self, file: str) -> Path:
        if self.is_local:
            return Path(self.name) / file
        try:
            return Path(hub.hf_hub_download(self.name, file, revision=self.revision))
        except Exception as error:
            raise _unavailable(self.name, error) from error

    def folder(self) -> Path:
        """The folder with all the files, downloaded to this machine's cache if need be."""
        # Weights go last: a cache that holds them also holds the projector.
        paths = [self.path(file) for file in sorted(self.files, key=lambda file: file.endswith(".safetensors"))]
        return paths[0].parent

    def settings(self, file: str = "config.json") -> dict[str, Any]:
        if file not in self.files:
            return {}
        try:
            return dict(json.loads(self.path(file).read_bytes()))
        except ValueError as error:
            raise UsageError(f"{file} of {self.name} is damaged ({error}). Fetch the model again.") from error

    @property
    def family(self) -> str:
        return str(self.settings().get("model_type"))

    def geometry(self, max_pixels: int) -> Geometry:
        vision = self.settings()["vision_config"]
        images = self.settings("processor_config.json").get("image_processor") or self.settings(
            "preprocessor_config.json"
        )
        resample = images.get("resample", _RESAMPLE_BICUBIC)
        if self.family == "smolvlm":
            return Geometry(vision["image_size"], 0, max_pixels, resample, single_tile=True)
        min_pixels = images.get("min_pixels") or images.get("size", {}).get("shortest_edge", 0)
        return Geometry(vision["patch_size"] * vision["spatial_merge_size"], min_pixels, max_pixels, resample)


def _unavailable(name: str, error: BaseException) -> UsageError:
    cause = str(error.__cause__ or error).strip().partition("\n")[0].rstrip(".")
    return UsageError(
        f"The model {name} is not a folder and cannot be downloaded ({cause}). "
        "Check its name, the network and HF_TOKEN, or name a folder that holds it; --model lite is a small public one."
    )
