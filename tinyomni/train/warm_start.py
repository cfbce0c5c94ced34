"""Brings a new projector's tokens near the embeddings of the words spoken, without running the backbone.

A frozen backbone can already copy text, but from random tokens it would first have to find a code, at its own cost for
each step. Here a CTC head on the hidden layer gives each of the projector's tokens one of the transcript's, and the
output is drawn to that token's embedding. The head is then thrown away.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from transformers import get_cosine_schedule_with_warmup

from tinyomni.display import Progress
from tinyomni.model.nn.linear import Module
from tinyomni.model.nn.placement import send
from tinyomni.train.batches import batches
from tinyomni.train.model import Item, TrainableModel
from tinyomni.train.progress import tell

_BATCH, _LEARNING_RATE, _HEAD_WIDTH = 16, 2e-3, 256
_OUTPUT_LAYERS = 2  # those after the hidden one
_COPYING_WEIGHT = 5.0


def warm_start(trainable: TrainableModel, items: Sequence[Item], steps: int, seed: int) -> None:
    assert trainable.projector is not None
    layers: Module = trainable.projector.layers
    hide, emit, device = layers[:-_OUTPUT_LAYERS], layers[-_OUTPUT_LAYERS:], trainable.on.device
    tokens = sorted({token for item in items for token in item.answer})
    classes = {token: number for number, token in enumerate(tokens, 1)}  # 0 is CTC's blank
    embeddings = trainable.table[send(tokens, device)].float()
    mean, variance = embeddings.mean(0), embeddings.var(0).mean()
    emit[-1].weight.data.fill_(float(variance.sqrt()))
    emit[-1].bias.data.copy_(mean)
    head = nn.Sequential(nn.Linear(emit[0].in_features, _HEAD_WIDTH), nn.Linear(_HEAD_WIDTH, len(tokens) + 1)).to(
        device
    )

    def loss_of(batch: list[Item]) -> Tensor:
        hidden = [hide(item.load()["blocks"][0]["features"].to(device).float()) for item in batch]
        logprobs, spoken = head(torch.cat(hidden)).log_softmax(-1), [item.answer[:-1] for item in batch]
        lengths = [torch.tensor(list(map(len, each))) for each in (hidden, spoken)]
        timeline = pad_sequence(list(logprobs.split(lengths[0].tolist())))
        truth = send([classes[token] for answer in spoken for token in answer], device).long()
        # A clip with more tokens of text than of sound has no alignment, and is left to the backbone's steps.
        timing = F.ctc_loss(timeline, truth, lengths[0], lengths[1], zero_infinity=True)
        target = mean + logprobs.detach().exp()[:, 1:] @ (embeddings - mean)
        return timing + _COPYING_WEIGHT * F.mse_loss(emit(torch.cat(hidden)), target) / variance

    parameters = [*layers.parameters(), *head.parameters()]
    optimizer = torch.optim.AdamW(parameters, _LEARNING_RATE, fused=True)
    schedule = get_cosine_schedule_with_warmup(optimizer, steps // 20, steps)
    progress = Progress("Warm start, step", steps, write=tell)
    for done, batch in enumerate(batches(items, _BATCH, steps, seed), 1):
        (loss := loss_of(batch)).backward()
        nn.utils.clip_grad_norm_(parameters, 1.0)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        progress.note(done, f", loss {loss.item():.3f}")
