"""Whisper's decoder as a head for the engine: it transcribes, names the language, and finds given words in time."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from weakref import WeakKeyDictionary

import torch
import torch.nn.functional as F
from torch import Tensor
from transformers import AutoTokenizer

from tinyomni.model.head import Head, Prompt, read_tokens
from tinyomni.model.hub.checkpoint import Checkpoint
from tinyomni.model.nn.attention import CrossAttention, SelfAttention
from tinyomni.model.nn.decoder import Decoder, vocabulary
from tinyomni.model.nn.layers import LayerNorm
from tinyomni.model.nn.linear import Linear, Module
from tinyomni.model.nn.placement import Placement, send
from tinyomni.model.nn.step import Memory
from tinyomni.model.speech.whisper_encoder import WhisperEncoder, feed_forward, self_attention
from tinyomni.model.template import TemplateTokenizer
from tinyomni.records.request import Alignment, Request, Result, Speech

_PRELUDE = 3  # tokens before the text: the language, <|transcribe|>, <|notimestamps|>
_MOST_TERM_TOKENS = 64
_LIKELIEST = 5
_SMOOTHED_FRAMES = 5


class WhisperHead(Head):
    def __init__(self, checkpoint: Checkpoint, model: Module, encoder: WhisperEncoder, on: Placement) -> None:
        self.encoder, self.decoder = encoder, _decoder(model, on)
        self.tokenizer = AutoTokenizer.from_pretrained(checkpoint.folder())
        generation = model.generation_config
        self.start_token = generation.decoder_start_token_id
        self.stop_tokens = frozenset([self.tokenizer.eos_token_id])
        self.no_speech_token = generation.no_timestamps_token_id - 1
        self.language_tokens = {name.strip("<|>"): token for name, token in generation.lang_to_id.items()}
        self.task_tokens = [generation.task_to_id["transcribe"], generation.no_timestamps_token_id]
        self.template, self.alignment_heads = TemplateTokenizer(self.tokenizer), len(_alignment_heads(model))
        self._first_steps: WeakKeyDictionary[Request, Tensor] = WeakKeyDictionary()
        self._alignments: WeakKeyDictionary[Request, tuple[Tensor, list[int]]] = WeakKeyDictionary()
        self.languages = {token: language for language, token in self.language_tokens.items()}

        # Row i is added to the logits at step i. The last row serves every later step.
        allowed = torch.full((_PRELUDE + 2, model.config.vocab_size), -torch.inf)
        allowed[0, list(self.languages)] = 0
        allowed[[1, 2], self.task_tokens] = 0
        allowed[_PRELUDE:, : self.tokenizer.eos_token_id + 1] = 0
        allowed[_PRELUDE:, generation.suppress_tokens or []] = -torch.inf
        allowed[_PRELUDE, generation.begin_suppress_tokens or []] = -torch.inf
        self.allowed = on.put(allowed, torch.float32)
        self.language_range = slice(min(self.languages), max(self.languages) + 1)

    def encode(self, requests: Sequence[Request]) -> list[Prompt]:
        windows = [part for request in requests for part in request.parts if isinstance(part, Speech)]
        return list(map(self._prompt, requests, windows, self.encoder(windows)))

    def _prompt(self, request: Request, window: Speech, features: Tensor) -> Prompt:
        ids, attention = [self.start_token], None
        if request.terms:  # as the text that came before, whose spelling Whisper follows
            earlier = self.template.encode_text(f" {', '.join(request.terms)}.")
            ids = [self.no_speech_token - 1, *earlier[:_MOST_TERM_TOKENS], *ids]
        if request.align:
            words = [self.template.encode_text(word) for word in (" " + request.align[0], *request.align[1:])]
            ids += [self.language_tokens[request.language or "es"], *self.task_tokens]
            ids += [token for word in words for token in word]
            attention = features.new_empty(
                (self.alignment_heads, len(ids), window.mel.shape[1] // 2), dtype=torch.float
            )
            self._alignments[request] = attention, list(accumulate(map(len, words[:-1]), initial=0))
        embeddings = self.decoder.embedding[send(ids, features.device)]
        positions = torch.arange(len(ids), device=features.device)[:, None].expand(-1, 3)
        steps = min(_PRELUDE + request.max_tokens, self.decoder.context - len(ids)) if request.max_tokens else 1
        return Prompt(ids, embeddings, positions, len(ids), steps, Memory(features, attention))

    def choose(self, logits: Tensor, requests: Sequence[Request], steps: list[int]) -> tuple[Tensor, Tensor]:
        biased = logits + self.allowed[send([min(step, _PRELUDE + 1) for step in steps], logits.device)]
        for row in (row for row, step in enumerate(steps) if step == 0 and not requests[row].align):
            request, no_speech = requests[row], logits[row].softmax(-1)[None, self.no_speech_token]
            self._first_steps[request] = torch.cat([no_speech, biased[row, self.language_range].softmax(-1)])
            if request.language:
                biased[row] = -torch.inf
                biased[row, self.language_tokens[request.language]] = 0
        return super().choose(biased, requests, steps)

    def read(self, request: Request, tokens: list[int], logprobs: list[float]) -> Result:
        if request.align:
            attention, first_rows = self._alignments.pop(request)
            return Result(alignment=Alignment(_fit(attention[:, _PRELUDE:]).cpu().numpy(), first_rows))
        result = read_tokens(self.tokenizer, tokens[_PRELUDE:], logprobs[_PRELUDE:], self.stop_tokens)
        no_speech, *shares = self._first_steps.pop(request).tolist()
        ranked = sorted(enumerate(shares, self.language_range.start), key=lambda each: -each[1])[:_LIKELIEST]
        languages = tuple((self.languages[token], share) for token, share in ranked)
        return replace(result, language=self.languages[tokens[0]], no_speech=no_speech, languages=languages)


def _fit(attention: Tensor) -> Tensor:
    """How much more than the other tokens each attends to a frame, averaged over the heads."""
    spread, mean = torch.std_mean(attention, 1, correction=0, keepdim=True)
    standard = (attention - mean) / spread.clamp(min=1e-12)
    return F.avg_pool1d(standard.mean(0), _SMOOTHED_FRAMES, 1, _SMOOTHED_FRAMES // 2, count_include_pad=False)


def _alignment_heads(model: Module) -> list[list[int]]:
    """(layer, head) pairs. A fine-tune may not list them, and then all the later layers' heads are used."""
    layers, heads = model.config.decoder_layers, model.config.decoder_attention_heads
    listed = getattr(model.generation_config, "alignment_heads", None)
    return listed or [[layer, head] for layer in range(layers // 2, layers) for head in range(heads)]


def _decoder(model: Module, on: Placement) -> Decoder:
    module, config = model.model.decoder, model.config
    heads = config.decoder_attention_heads
    head_width = config.d_model // heads
    blocks = []
    for depth, layer in enumerate(module.layers):
        own = SelfAttention(*self_attention(layer, on), heads, head_width, on.dtype)
        cross = CrossAttention(
            LayerNorm(layer.encoder_attn_layer_norm, on),
            Linear.take(layer.encoder_attn.q_proj, on=on),
            Linear.take(layer.encoder_attn.k_proj, layer.encoder_attn.v_proj, on=on),
            Linear.take(layer.encoder_attn.out_proj, on=on),
            (heads, config.max_source_positions, head_width),
            on.dtype,
            [(row, head) for row, (its_depth, head) in enumerate(_alignment_heads(model)) if its_depth == depth],
        )
        blocks.append(((own, cross), feed_forward(layer, config, on)))
    embedding, unembedding = vocabulary(module.embed_tokens, model.proj_out, on)
    return Decoder(
        embedding,
        blocks,
        LayerNorm(module.layer_norm, on),
        unembedding,
        on.put(module.embed_positions.weight),
        config.max_target_positions,
    )
