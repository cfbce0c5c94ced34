"""GRPO on captions. trl computes advantages, the KL term and the loss; prompts and sampling are the model's."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

import torch
from datasets import Dataset
from torch import Tensor
from trl import GRPOConfig, GRPOTrainer

from tinyomni.model.nn.linear import Module
from tinyomni.train.fitting import Fitting
from tinyomni.train.model import Item, TrainableModel
from tinyomni.train.rewards import Attempt, Rewards
from tinyomni.train.scores import in_batches

BETA, GROUP = 0.04, 2


def reinforce(fitting: Fitting, model: Module, rewards: Rewards) -> dict[str, float]:
    """Gives the mean reward of the samples in the first and in the last fifth of the steps."""
    trainable, items = fitting.trainable, fitting.items
    numbers = {item: number for number, item in enumerate(items)}
    ordered = fitting.batches()

    def reward(prompts: list[str], completion_ids: list[list[int]], **_: Any) -> list[float]:
        attempts = _attempts(trainable, [items[int(prompt)] for prompt in prompts], completion_ids)
        return list(map(rewards.total, rewards.parts(attempts)))

    arguments = fitting.arguments(
        GRPOConfig,
        beta=BETA,
        num_generations=GROUP,
        per_device_train_batch_size=GROUP * len(ordered[0]),
        max_completion_length=fitting.config.max_caption_tokens,
        shuffle_dataset=False,
        bf16=False,  # the weights are in the chosen precision already
        activation_checkpointing=False,
    )
    prompts = Dataset.from_dict({"prompt": [str(numbers[item]) for batch in ordered for item in batch]})
    trainer = _Trainer(model, reward, arguments, prompts, processing_class=trainable.backbone.tokenizer)
    trainer.trainable, trainer.items, trainer.log_multimodal = trainable, items, False
    fitting.run(trainer)
    history = [logs["reward"] for logs in trainer.state.log_history if "reward" in logs]
    fifth = max(1, len(history) // 5)
    return {"first": round(fmean(history[:fifth]), 3), "last": round(fmean(history[-fifth:]), 3)}


def mean_rewards(
    trainable: TrainableModel, items: Sequence[Item], rewards: Rewards, batch_size: int, max_tokens: int
) -> dict[str, float]:
    """Of greedy captions, as the job writes them."""
    parts = [
        scores
        for batch in in_batches(items, batch_size)
        for scores in rewards.parts(_attempts(trainable, batch, trainable.generate(batch, max_tokens)))
    ]
    if not parts:
        return {}
    means = {name: fmean(scores[name] for scores in parts) for name in rewards.weights}
    return {"reward": rewards.total(means)} | means


def _attempts(trainable: TrainableModel, items: Sequence[Item], answers: Sequence[Sequence[int]]) -> list[Attempt]:
    return [
        Attempt(trainable.text(tokens), tokens[-1] in trainable.backbone.stop_tokens, item.references)
        for item, tokens in zip(items, answers, strict=True)
    ]


class _Trainer(GRPOTrainer):
    """To trl, a prompt is an item's number and one dummy token. The item travels where a prompt's images would."""

    trainable: TrainableModel
    items: Sequence[Item]

    def _send_telemetry(self) -> None:
        """trl would tell the Hugging Face Hub about each training."""

    def _tokenize_prompts(self, prompts: list[str]) -> tuple[list[list[int]], list[Item]]:
        items = [self.items[int(prompt)] for prompt in prompts]
        return [[0] for _ in items], items

    def _generate_single_turn(self, prompt_ids: Any, images: list[Item], *_: Any) -> tuple[Any, None, None]:
        return self.trainable.generate(images, self.max_completion_length, sample=True), None, None

    def _get_per_token_logps_and_entropies(
        self, model: Module, input_ids: Tensor, attention_mask: Tensor, logits_to_keep: int, *_: Any, **options: Any
    ) -> tuple[Tensor, Tensor, None]:
        tokens, is_real = input_ids[:, -logits_to_keep:], attention_mask[:, -logits_to_keep:].bool()
        answers = [row[real].tolist() for row, real in zip(tokens, is_real, strict=True)]
        logprobs = self.trainable.logits(options["images"], answers, model).log_softmax(-1)
        chosen = logprobs.gather(1, tokens[is_real][:, None])[:, 0]
        entropies = torch.special.entr(logprobs.detach().exp()).sum(-1)
        empty = chosen.new_zeros(tokens.shape)
        return empty.masked_scatter(is_real, chosen), empty.masked_scatter(is_real, entropies), None
