"""Checks a training's options, data and base before torch is imported, and then runs it."""

from importlib.util import find_spec
from typing import Any

from tinyomni.display import say
from tinyomni.errors import JobError, UsageError
from tinyomni.model.hub.checkpoint import PROJECTOR_CODE
from tinyomni.model.hub.choice import is_meant_to_hear
from tinyomni.model.hub.projector_config import ProjectorConfig
from tinyomni.settings import ResolvedSettings, Settings
from tinyomni.storage.locations import storage_options
from tinyomni.storage.redaction import explain
from tinyomni.train.config import TrainConfig
from tinyomni.train.examples import training_and_validation
from tinyomni.train.judge import Judge
from tinyomni.train.workspace import Workspace


def train(phase: str, manifest: Any, out: Any = None, *, config: Any = None, **options: Any) -> dict[str, Any]:
    """`tinyomni train`, with underscores in the options. Gives the facts and scores that training.json holds."""
    given = TrainConfig.parse(options | {"phase": phase, "manifest": manifest, "out": out}, config)
    _require_extra()
    if given.shape == "card" and given.stack:
        raise UsageError("The card's shape stacks no frames. Leave out --stack or --shape.")
    with storage_options(given.storage_options):
        workspace, examples = Workspace(given.out), training_and_validation(given)
        settings, judge = _base(given), _judge(given)

        from tinyomni.train.phases import Training

        try:
            with workspace.claimed():
                return Training(given, settings, workspace, judge).run(*examples)
        except OSError as error:
            raise JobError(f"Training stopped ({explain(error)}). Mend that, and the same command goes on.") from error


def convert_model(base: str, out: str, whisper: str | None = None, trust_remote_code: bool = False) -> dict[str, Any]:
    _require_extra()
    options = {"model": base, "whisper": whisper, "trust_remote_code": trust_remote_code}
    workspace, choice = Workspace(out), Settings.parse(options | {"asr": "whisper"}).resolve().choice
    if ProjectorConfig.of(choice.backbone) or PROJECTOR_CODE not in choice.backbone.files:
        raise UsageError(f"{base} has no {PROJECTOR_CODE}, so there is nothing to convert.")

    from tinyomni.train.convert import convert

    return convert(Settings.parse(options).resolve().choice, workspace)


def _require_extra() -> None:
    if not all(map(find_spec, ("accelerate", "peft", "trl"))):
        raise UsageError("Training needs more packages. Install tinyomni's train extra.")


def _base(config: TrainConfig) -> ResolvedSettings:
    """Its `asr` is fused if its projector is to be kept. `align` keeps only ours, and only if no shape is asked for."""
    options = config.model_dump(include={"whisper", "trust_remote_code", "storage_options"}) | {"model": config.base}
    plain = Settings.parse(options | {"asr": "whisper"}).resolve()
    wants_new = config.shape or config.stack or config.hidden or ProjectorConfig.of(plain.choice.backbone) is None
    if (config.phase == "align" and wants_new) or not is_meant_to_hear(plain.choice.backbone):
        return plain
    return Settings.parse(options).resolve()


def _judge(config: TrainConfig) -> Judge | None:
    if bool(config.judge) != bool(config.judge_model):
        raise UsageError("Give both --judge, such as http://localhost:11434/v1, and --judge-model.")
    if config.judge and config.judge_model:
        (judge := Judge(config.judge, config.judge_model)).require_working()
        return judge
    if config.phase == "grpo":
        say("There is no --judge, so nothing penalizes invented detail. The other four rewards share its weight.")
    return None
