"""What the three phases ask of transformers' trainer: the schedule, checkpoints, progress and validation."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from accelerate import PartialState
from peft import LoraConfig, get_peft_model
from transformers import PrinterCallback, Trainer, TrainerCallback, TrainingArguments

from tinyomni.display import Progress
from tinyomni.errors import JobError
from tinyomni.model.nn.linear import Module
from tinyomni.train.batches import batches
from tinyomni.train.config import TrainConfig
from tinyomni.train.model import Item, TrainableModel
from tinyomni.train.progress import tell
from tinyomni.train.scores import describe

_LORA_RANK = 16
_LORA_MODULES = ("q_proj", "v_proj", "in_proj_qkv", "in_proj_z", "gate_proj", "up_proj", "down_proj")
_MOST_TOKENS_KEPT = 2048  # of a batch; for more, activations are computed again in the backward pass
_VALIDATIONS, _WARMUP_SHARE, _FEWEST_STEPS = 4, 0.03, 100


@dataclass(frozen=True)
class Fitting:
    config: TrainConfig
    trainable: TrainableModel
    items: Sequence[Item]
    folder: Path  # for checkpoints
    validate: Callable[[], dict[str, float]]

    @property
    def steps(self) -> int:
        _, size, epochs = self.config.schedule
        usual = math.ceil(epochs * len(self.items) / size / PartialState().num_processes)
        return self.config.steps or max(_FEWEST_STEPS, usual)

    @property
    def checkpoint(self) -> Path | None:
        """The newest whole one: the trainer's state is written last."""
        whole = (state.parent for state in self.folder.glob("checkpoint-*/trainer_state.json") if state.stat().st_size)
        return max(whole, key=lambda folder: int(folder.name.partition("-")[2]), default=None)

    def batches(self) -> list[list[Item]]:
        return batches(
            self.items, self.config.schedule.batch_size, self.steps * PartialState().num_processes, self.config.seed
        )

    def arguments(self, kind: Any = TrainingArguments, **options: Any) -> Any:
        arguments = kind(
            output_dir=str(self.folder),
            max_steps=self.steps,
            learning_rate=self.config.schedule.learning_rate,
            warmup_steps=round(_WARMUP_SHARE * self.steps),
            seed=self.config.seed,
            save_steps=self.config.save_every,
            save_total_limit=2,
            logging_steps=1,
            logging_nan_inf_filter=False,
            report_to="none",
            disable_tqdm=True,
            remove_unused_columns=False,
            use_cpu=self.trainable.on.device.type == "cpu",
            dataloader_pin_memory=False,
            ddp_find_unused_parameters=False,
            **options,
        )
        arguments._n_gpu = min(1, arguments.n_gpu)  # several GPUs take a process each, never torch's DataParallel
        return arguments

    def run(self, trainer: Module) -> None:
        trainer.remove_callback(PrinterCallback)
        trainer.add_callback(_Reporter(self.validate))
        if self.config.schedule.batch_size * max(item.length for item in self.items) > _MOST_TOKENS_KEPT:
            self.trainable.model.train().activation_checkpointing_enable({"use_reentrant": False})
        if checkpoint := self.checkpoint:
            tell(f"Going on from step {checkpoint.name.partition('-')[2]}.")
        trainer.train(resume_from_checkpoint=checkpoint and str(checkpoint))

    def fit(self, learner: torch.nn.Module, optimizer: torch.optim.Optimizer | None = None) -> None:
        """Lowers the loss on the answers. `learner` holds the weights that change."""
        # Each item of the trainer's is a whole batch of ours.
        arguments = self.arguments(per_device_train_batch_size=1, train_sampling_strategy="sequential")
        trainer = _SupervisedTrainer(
            learner, arguments, lambda one: {"batch": one[0]}, self.batches(), optimizers=(optimizer, None)
        )
        trainer.trainable = self.trainable
        self.run(trainer)

    def with_lora(self) -> Module:
        modules = rf".*\.(language_model|text_model)\..*\.({'|'.join(_LORA_MODULES)})"
        lora = LoraConfig(r=_LORA_RANK, lora_alpha=2 * _LORA_RANK, target_modules=modules)
        return get_peft_model(self.trainable.model, lora)


class _SupervisedTrainer(Trainer):
    trainable: TrainableModel

    def compute_loss(self, model: Module, inputs: dict[str, Any], *_: Any, **__: Any) -> torch.Tensor:
        return self.trainable.losses(inputs["batch"], model).mean()


class _Reporter(TrainerCallback):
    def __init__(self, validate: Callable[[], dict[str, float]]) -> None:
        self.validate, self.recent = validate, defaultdict[str, list[float]](list)

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.progress = Progress("Step", state.max_steps, state.global_step, tell)

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, float], **_: Any) -> None:
        if "loss" not in logs:
            return
        if not math.isfinite(logs["loss"] + logs.get("grad_norm", 0)):
            raise JobError(f"Training diverged at step {state.global_step}. Start again with a lower --learning-rate.")
        name = "reward" if "reward" in logs else "loss"
        self.recent[name].append(logs[name])
        if self.progress.is_due(state.global_step):
            self.progress.note(state.global_step, f", {name} {fmean(self.recent.pop(name)):.3f}")
        is_inner = state.global_step < state.max_steps
        if is_inner and state.global_step % max(_FEWEST_STEPS, state.max_steps // _VALIDATIONS) == 0:
            with torch.random.fork_rng():  # or looking would change what is sampled next
                if scores := self.validate():
                    tell(f"Held out, at step {state.global_step:,}: {describe(scores)}")
