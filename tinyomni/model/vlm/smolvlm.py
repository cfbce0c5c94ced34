"""SmolVLM: a Llama decoder, with a ViT that sees each picture or frame as one square tile."""

from collections.abc import Sequence
from datetime import timedelta
from functools import cached_property

import torch
from torch import Tensor
from transformers.models.smolvlm import video_processing_smolvlm as video_wording

from tinyomni.model.nn.attention import SelfAttention
from tinyomni.model.nn.decoder import Decoder
from tinyomni.model.nn.encoder import EncoderLayer, encode, passes
from tinyomni.model.nn.layers import FeedForward, LayerNorm, RMSNorm
from tinyomni.model.nn.linear import Linear, Module
from tinyomni.model.nn.placement import Placement
from tinyomni.model.vlm.backbone import Backbone, Block, inline, normalize
from tinyomni.records.request import Clip, Picture, Speech

_IMAGE = "<image>"
_TILE = f"<fake_token_around_image><global-img>{_IMAGE}<fake_token_around_image>"


class SmolVLM(Backbone):
    picture_tokens = (_IMAGE,)
    vision_prefix, vision_depth = r"^model\.vision_model\.", "num_hidden_layers"

    def take(self, model: Module) -> None:
        self.decoder = _decoder(model, self.on)

    def keep_for_tower(self, model: Module) -> None:
        self.connector = model.model.connector

    @cached_property
    def tower(self) -> "VisionTower":
        return VisionTower(self.load_vision(), self.connector, self.on)

    def skeleton(self, parts: Sequence[Speech | Picture | Clip | str]) -> str:
        content = [_describe_frames(part.times) if isinstance(part, Clip) else inline(part) for part in parts]
        return self.chat(*content).replace(_IMAGE, _TILE)

    def patches(self, part: Picture | Clip) -> Tensor:
        """float32 [frames, 3, side, side]."""
        frames = part.pixels[None] if isinstance(part, Picture) else part.frames
        return normalize(frames, self.processor.image_processor, self.on.device).permute(0, 3, 1, 2)

    def encode_images(self, parts: Sequence[Picture | Clip]) -> list[list[Block]]:
        tiles = [self.patches(part).to(self.on.dtype) for part in parts]
        pictures = [frame for frames in tiles for frame in frames]
        blocks = (Block(rows) for some in passes(pictures) for rows in self.tower(torch.stack(some)))
        return [[next(blocks) for _ in frames] for frames in tiles]


def _describe_frames(times: Sequence[float]) -> str:
    from num2words import num2words  # a host that only runs Qwen may lack it

    duration = timedelta(seconds=int(times[-1]))
    intro = video_wording.DEFAULT_VIDEO_INTRO.format(frame_count=num2words(len(times)), video_duration=duration)
    clocks = ("{:02d}:{:02d}".format(*divmod(int(time), 60)) for time in times)
    frames = "".join(video_wording.FRAME_TIMESTAMP_MESSAGE.format(timestamp=clock) + _IMAGE for clock in clocks)
    return intro + frames + video_wording.DEFAULT_MEDIA_OUTTRO


class VisionTower:
    def __init__(self, module: Module, connector: Module, on: Placement) -> None:
        config = module.config
        self.patch, self.merge = config.patch_size, connector.scale_factor
        self.embed = Linear.take(module.embeddings.patch_embedding, on=on)
        self.positions = on.put(module.embeddings.position_embedding.weight)
        self.layers = [
            EncoderLayer(
                LayerNorm(layer.layer_norm1, on),
                Linear.take(layer.self_attn.q_proj, layer.self_attn.k_proj, layer.self_attn.v_proj, on=on),
                Linear.take(layer.self_attn.out_proj, on=on),
                config.num_attention_heads,
                FeedForward.plain(layer.layer_norm2, layer.mlp.fc1, layer.mlp.fc2, config.hidden_act, on),
            )
            for layer in module.encoder.layers
        ]
        self.norm = LayerNorm(module.post_layernorm, on)
        self.project = Linear.take(connector.modality_projection.proj, on=on)

    def __call__(self, tiles: Tensor) -> Tensor:
        """[tiles, 3, side, side] → [tiles, tokens, the decoder's width]."""
        count, side = len(tiles), tiles.shape[-1] // self.patch
        patches = tiles.reshape(count, 3, side, self.patch, side, self.patch).permute(0, 2, 4, 1, 3, 5)
        x = self.embed.plus(patches.reshape(count * side**2, -1), self.positions.repeat(count, 1))
        x = self.norm(encode(self.layers, x, [side**2] * count))
        cells = side // self.merge
        merged = x.view(count, cells, self.merge, cells, self.merge, -1).transpose(2, 3).reshape(count * cells**2, -1)
        return self.project(merged).unflatten(0, (count, -1))


def _decoder(model: Module, on: Placement) -> Decoder:
    module, config = model.model.text_model, model.config.text_config

    def norm(source: Module) -> RMSNorm:
        return RMSNorm(source.weight, source.variance_epsilon, on)

    blocks = [
        (
            [SelfAttention.grouped(norm(layer.input_layernorm), layer.self_attn, on)],
            FeedForward.gated(norm(layer.post_attention_layernorm), layer.mlp, config.hidden_act, on),
        )
        for layer in module.layers
    ]
    return Decoder.rotary(module, blocks, norm(module.norm), model.lm_head, on)
