"""A training from its options to a model folder."""

import hashlib
import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from accelerate import PartialState
from peft import PeftModel
from transformers import AutoModelForImageTextToText, set_seed

from tinyomni.display import count
from tinyomni.errors import JobError, UsageError
from tinyomni.model.loading import load_pretrained, quiet_transformers
from tinyomni.model.nn.linear import Module
from tinyomni.model.nn.placement import Placement, is_out_of_memory, release_memory
from tinyomni.model.speech.projector import Projector, load_own, new_projector
from tinyomni.settings import ResolvedSettings
from tinyomni.storage.redaction import storable
from tinyomni.train.card import write_card
from tinyomni.train.config import TrainConfig
from tinyomni.train.convert import converted
from tinyomni.train.examples import Example
from tinyomni.train.features import Features
from tinyomni.train.fitting import Fitting
from tinyomni.train.judge import Judge
from tinyomni.train.model import Item, TrainableModel
from tinyomni.train.optimizer import MuonWithAdamW
from tinyomni.train.progress import tell
from tinyomni.train.rewards import Rewards
from tinyomni.train.scores import describe, losses, word_error_rate
from tinyomni.train.warm_start import warm_start
from tinyomni.train.workspace import Workspace

_NOTABLE_WER = 0.01
_MOST_SCORED, _WARM_STEPS_A_STEP = 200, 2


class Training:
    def __init__(
        self, config: TrainConfig, settings: ResolvedSettings, workspace: Workspace, judge: Judge | None
    ) -> None:
        quiet_transformers()
        self.config, self.settings, self.workspace, self.rewards = config, settings, workspace, Rewards(judge)
        self.choice = choice = settings.choice
        self.state = PartialState(cpu=not torch.cuda.is_available())
        set_seed(config.seed)
        self.is_new = config.phase == "align" and not choice.head.uses_backbone
        projector = self._projector()
        if self.state.is_main_process:
            workspace.stage(choice.backbone, hears=projector is not None)
        self.state.wait_for_everyone()
        self.trainable = TrainableModel(workspace.staged(choice.backbone), projector, Placement.best(config.precision))

    def _projector(self) -> Projector | None:
        config, choice = self.config, self.choice
        if self.is_new:
            return new_projector(choice, config.shape or "compact", config.stack, config.hidden)
        return None if not choice.head.uses_backbone else load_own(choice) if choice.projector else converted(choice)[0]

    def run(self, examples: list[Example], held_out_examples: list[Example]) -> dict[str, Any]:
        config, workspace = self.config, self.workspace
        items, held_out, left_out = self._encode(examples, held_out_examples)
        digest = hashlib.sha256(repr([(item.path.name, item.answer) for item in items]).encode()).hexdigest()
        with self.state.main_process_first():
            workspace.require_same(
                config.fixed() | {"base or data": digest, "number of GPUs": self.state.num_processes}
            )
        if config.phase == "grpo":
            items, held_out = self._for_grpo(items, held_out)
        mix = dict(Counter(item.modality for item in items))
        tell(f"Training on {', '.join(f'{n:,} {name}' for name, n in mix.items())}; {len(held_out):,} held out.")

        score = partial(self._scores, held_out)
        fitting = Fitting(config, self.trainable, items, workspace.checkpoints, partial(score, is_brief=True))
        before = {} if self.is_new or fitting.checkpoint else score()
        with self.state.main_process_first():
            before = workspace.remember("before", before)
        if before:
            tell(f"Held out, before: {describe(before)}")
        set_seed(config.seed)
        adapted = _plainly_out_of_memory(partial(self._fit, fitting))
        if after := score():
            tell(f"Held out, after: {describe(after)}")
        if after.get("WER", 0) > before.get("WER", math.inf) + _NOTABLE_WER:
            tell("Warning: the model hears worse than its base. Try a lower --learning-rate or fewer --steps.")

        if self.trainable.projector and (lengths_s := [item.speech_s for item in items if item.modality == "audio"]):
            self.trainable.projector.note_training(lengths_s)
        record = self._facts(fitting) | {"examples": mix, "held_out": len(held_out), "left_out": left_out}
        record |= {"before": before, "after": after}
        if self.state.is_main_process:
            self._write(adapted, record)
        return record

    def _encode(self, *sets: list[Example]) -> tuple[list[Item], list[Item], dict[str, int]]:
        config = self.config
        features = Features(
            self.trainable, self.settings, Path(config.cache or self.workspace.features).expanduser().absolute()
        )
        (items, left_out), (held_out, _) = (features.items(each, only_sound=config.phase == "align") for each in sets)
        if not items:
            raise UsageError(f"None of the {count(len(sets[0]), 'example')} can be used: {next(iter(left_out))}.")
        del features
        release_memory()
        return items, held_out, left_out

    def _for_grpo(self, items: list[Item], held_out: list[Item]) -> tuple[list[Item], list[Item]]:
        """Each picture once. Speech is not trained on, so all of it can show what became of the hearing."""
        items, held_out = (list({item.path: item for item in each}.values()) for each in (items, held_out))
        if not (pictures := list(filter(_has_picture, items))):
            raise UsageError("GRPO rewards captions. Give it a manifest with images and a captions column.")
        speech = [item for item in held_out + items if item.modality == "audio"][:_MOST_SCORED]
        if self.trainable.projector is not None and not speech:
            tell("There is no speech in the manifest or in --validation, so the effect on hearing is not measured.")
        return pictures, [*filter(_has_picture, held_out), *speech]

    def _scores(self, items: Sequence[Item], is_brief: bool = False) -> dict[str, float]:
        trainable, size = self.trainable, self.config.schedule.batch_size
        if self.config.phase == "grpo":
            from tinyomni.train.grpo import mean_rewards

            pictures = list(filter(_has_picture, items))
            scores = mean_rewards(trainable, pictures, self.rewards, size, self.config.max_caption_tokens)
        else:
            scores = losses(trainable, items, size)
        return scores if is_brief else scores | word_error_rate(trainable, items, size)

    def _fit(self, fitting: Fitting) -> Module:
        """Gives the backbone with its adapter, if it has been given one."""
        if self.config.phase == "align":
            self._align(fitting)
            return None
        adapted = fitting.with_lora()
        if self.config.phase == "sft":
            fitting.fit(adapted)
        else:
            from tinyomni.train.grpo import reinforce  # trl is slow to import

            self.sampled_reward = reinforce(fitting, adapted, self.rewards)
        return adapted

    def _align(self, fitting: Fitting) -> None:
        projector = self.trainable.projector
        assert projector is not None
        projector.requires_grad_(True)
        if self.is_new and not fitting.checkpoint:
            warm_start(self.trainable, fitting.items, _WARM_STEPS_A_STEP * fitting.steps, self.config.seed)
        fitting.fit(projector, MuonWithAdamW(projector, self.config.schedule.learning_rate))

    def _facts(self, fitting: Fitting) -> dict[str, Any]:
        rate, size, _ = self.config.schedule
        facts: dict[str, Any] = {"phase": self.config.phase, "base": self.choice.backbone.address}
        facts |= {"manifest": storable(self.config.manifest), "steps": fitting.steps}
        facts |= {"batch_size": min(size, len(fitting.items)) * self.state.num_processes}
        facts |= {"learning_rate": rate, "seed": self.config.seed, "device": str(self.trainable.on)}
        if projector := self.trainable.projector:
            facts |= {"encoder": projector.spec.whisper, "longest_speech_s": projector.spec.longest_speech_s}
        if self.config.phase == "grpo":
            judge = self.rewards.judge
            facts |= {"reward_weights": {name: round(weight, 3) for name, weight in self.rewards.weights.items()}}
            facts |= {"sampled_reward": self.sampled_reward}
            facts |= {"judge": judge and judge.model, "unusable_verdicts": judge and judge.unusable}
        return facts

    def _write(self, adapted: Module, record: dict[str, Any]) -> None:
        workspace = self.workspace
        folder = workspace.begin_result(with_weights=adapted is None)
        if adapted is not None:
            adapted.save_pretrained(adapter := workspace.working / "adapter", save_embedding_layers=False)
            # In float32, as bf16 would round much of the adapter's change away. The model's copy lacks the ViT.
            whole = load_pretrained(AutoModelForImageTextToText, workspace.staged(self.choice.backbone), torch.float32)
            PeftModel.from_pretrained(whole, adapter, torch_device="cpu").merge_and_unload().save_pretrained(folder)
        if self.trainable.projector is not None:
            self.trainable.projector.save(folder)
        write_card(folder, record)
        workspace.publish()


def _has_picture(item: Item) -> bool:
    return item.modality not in ("audio", "text")


def _plainly_out_of_memory(work: Callable[[], Module]) -> Module:
    try:
        return work()
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        raise JobError("Training ran out of memory. Lower --batch-size.") from error
