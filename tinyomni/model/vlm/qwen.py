"""Qwen3.5: DeltaNet and gated attention, with a ViT that takes pictures of any shape."""

import re
from collections.abc import Sequence
from functools import cached_property, lru_cache
from statistics import fmean

import torch
import torch.nn.functional as F
from torch import Tensor

from tinyomni.model.nn.attention import SelfAttention
from tinyomni.model.nn.decoder import Decoder
from tinyomni.model.nn.deltanet import DeltaNet
from tinyomni.model.nn.encoder import EncoderLayer, encode, passes
from tinyomni.model.nn.layers import FeedForward, LayerNorm, RMSNorm, Rotation
from tinyomni.model.nn.linear import Linear, Module
from tinyomni.model.nn.placement import Placement, send
from tinyomni.model.nn.step import Mixer
from tinyomni.model.vlm.backbone import Backbone, Block, inline, normalize
from tinyomni.records.request import Clip, Picture, Speech

_VIDEO_BLOCK = "<|vision_start|><|video_pad|><|vision_end|>"


class Qwen(Backbone):
    picture_tokens = ("<|image_pad|>", "<|video_pad|>")
    vision_prefix, vision_depth = r"^model\.visual\.", "depth"

    def take(self, model: Module) -> None:
        self.decoder = _decoder(model, self.on)

    def keep_for_tower(self, model: Module) -> None:
        self.vision = model.config.vision_config

    @cached_property
    def tower(self) -> "VisionTower":
        return VisionTower(self.load_vision(), self.on)

    def skeleton(self, parts: Sequence[Speech | Picture | Clip | str]) -> str:
        clips = (part for part in parts if isinstance(part, Clip))

        def timestamped_frames(_: re.Match[str]) -> str:
            times = next(clips).times
            groups = self._frame_groups(len(times))
            return "".join(f"<{fmean(times[i] for i in group):.1f} seconds>{_VIDEO_BLOCK}" for group in groups)

        return re.sub(re.escape(_VIDEO_BLOCK), timestamped_frames, self.chat(*map(inline, parts)))

    def _frame_groups(self, count: int) -> list[list[int]]:
        """Frames share patches in pairs. The last frame, or a still picture, pairs with itself."""
        size = self.vision.temporal_patch_size
        return [[min(start + i, count - 1) for i in range(size)] for start in range(0, count, size)]

    def patches(self, part: Picture | Clip) -> Tensor:
        """float32 [frame groups, rows, columns, merge × merge, patch values], in the processor's order."""
        if isinstance(part, Picture):
            frames = normalize(part.pixels[None], self.processor.image_processor, self.on.device)
        else:
            frames = normalize(part.frames, self.processor.video_processor, self.on.device)
        merge, patch = self.vision.spatial_merge_size, self.vision.patch_size
        groups = frames[send(self._frame_groups(len(frames)), frames.device)]
        split = groups.unflatten(3, (-1, merge, patch)).unflatten(2, (-1, merge, patch))
        return split.permute(0, 2, 5, 3, 6, 8, 1, 4, 7).flatten(5).flatten(3, 4)

    def encode_images(self, parts: Sequence[Picture | Clip]) -> list[list[Block]]:
        patches = [self.patches(part).to(self.on.dtype) for part in parts]
        pictures = [group for groups in patches for group in groups]
        blocks = (block for some in passes(pictures) for block in self.tower(some))
        return [[next(blocks) for _ in groups] for groups in patches]


class VisionTower:
    def __init__(self, module: Module, on: Placement) -> None:
        config = module.config
        self.on, self.merge = on, config.spatial_merge_size
        self.embed = Linear.take(module.patch_embed.proj, on=on)
        side = module.num_grid_per_side
        self.position_table = on.put(module.pos_embed.weight, torch.float32).T.reshape(1, -1, side, side)
        self.frequencies = on.put(module.rotary_emb.inv_freq, torch.float32)
        self.layers = [
            EncoderLayer(
                LayerNorm(block.norm1, on),
                Linear.take(block.attn.qkv, on=on),
                Linear.take(block.attn.proj, on=on),
                config.num_heads,
                FeedForward.plain(block.norm2, block.mlp.linear_fc1, block.mlp.linear_fc2, config.hidden_act, on),
            )
            for block in module.blocks
        ]
        self.norm = LayerNorm(module.merger.norm, on)
        self.merge_up = Linear.take(module.merger.linear_fc1, on=on, activation="gelu")
        self.merge_down = Linear.take(module.merger.linear_fc2, on=on)
        self.positions = lru_cache(16)(self._positions)

    def __call__(self, pictures: list[Tensor]) -> list[Block]:
        grids = [(picture.shape[0], picture.shape[1]) for picture in pictures]
        learned, angles = map(torch.cat, zip(*(self.positions(*grid) for grid in grids), strict=True))
        x = self.embed.plus(torch.cat([picture.flatten(0, 2) for picture in pictures]), learned)
        counts = [rows * columns for rows, columns in grids]
        x = encode(self.layers, x, [count * self.merge**2 for count in counts], Rotation(angles, x.dtype))
        merged = self.merge_down(self.merge_up(self.norm(x).view(sum(counts), -1)))
        return [Block(rows, grid) for rows, grid in zip(merged.split(counts), grids, strict=True)]

    def _positions(self, rows: int, columns: int) -> tuple[Tensor, Tensor]:
        """Each patch's learned position embedding and rotary angles."""
        size = (rows * self.merge, columns * self.merge)

        def in_patch_order(planes: Tensor) -> Tensor:
            return planes.reshape(-1, rows, self.merge, columns, self.merge).permute(1, 3, 2, 4, 0).flatten(0, 3)

        learned = F.interpolate(self.position_table, size, mode="bilinear", align_corners=True)
        places = torch.stack(torch.meshgrid(*(torch.arange(n, device=self.on.device) for n in size), indexing="ij"))
        angles = (in_patch_order(places)[..., None] * self.frequencies).flatten(1)
        return in_patch_order(learned).to(self.on.dtype), angles


def _decoder(model: Module, on: Placement) -> Decoder:
    module, config = model.model.language_model, model.config.text_config

    def norm(source: Module) -> RMSNorm:
        return RMSNorm(source.weight.float() + 1, source.eps, on)  # stored as offsets from one

    def mixer(layer: Module) -> Mixer:
        if hasattr(layer, "linear_attn"):
            return DeltaNet(norm(layer.input_layernorm), layer.linear_attn, on)
        attention = layer.self_attn
        qk_norms = (norm(attention.q_norm), norm(attention.k_norm))
        return SelfAttention.grouped(norm(layer.input_layernorm), attention, on, qk_norms, gated=True)

    blocks = [
        ([mixer(layer)], FeedForward.gated(norm(layer.post_attention_layernorm), layer.mlp, config.hidden_act, on))
        for layer in module.layers
    ]
    return Decoder.rotary(module, blocks, norm(module.norm), model.lm_head, on)
