"""Times llama.cpp on the backbone's text half, converted from the same checkpoint."""

import ctypes
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import gguf
import llama_cpp as llama
import torch
from safetensors.torch import load_file

from benchmarks.timing import seconds
from tinyomni.model.hub.checkpoint import Checkpoint

BATCH = 8
_WEIGHT_TYPES = ("BF16", "F16", "Q8_0", "Q4_0")
_SILENCE = llama.llama_log_callback(lambda *_: None)


def fastest(checkpoint: Checkpoint, scratch: Path, tokens_in: int, tokens_out: int) -> tuple[float, str]:
    """Seconds for each item of a batch, with the weight type and attention kernel that win a short trial."""
    llama.llama_log_set(_SILENCE, ctypes.c_void_p(0))
    llama.llama_backend_init()
    source, trials = _convert(checkpoint, scratch / "source.gguf"), {}
    files = {name: _quantize(source, name) for name in _WEIGHT_TYPES}
    for name, flash in product(files, (False, True)):
        with _context(files[name], tokens_in + tokens_out, flash) as context:
            _step(context, range(BATCH), range(1))  # reads the weights in
            decode_s = min(seconds(partial(_step, context, range(BATCH), [place])) for place in range(1, 5))
            prefill_s = seconds(partial(_step, context, [0], range(5, tokens_in)))
        trials[name, flash] = prefill_s + decode_s * tokens_out / BATCH
    name, flash = min(trials, key=trials.__getitem__)

    def whole_batch() -> None:
        for sequence in range(BATCH):
            _step(context, [sequence], range(tokens_in))
        for place in range(tokens_in, tokens_in + tokens_out - 1):
            _step(context, range(BATCH), [place])

    with _context(files[name], tokens_in + tokens_out, flash) as context:
        return seconds(whole_batch) / BATCH, name


def _convert(checkpoint: Checkpoint, path: Path) -> Path:
    config = checkpoint.settings()["text_config"]
    rope, layers = config["rope_parameters"], config["num_hidden_layers"]
    writer = gguf.GGUFWriter(path, "qwen35")
    integers = {
        "block_count": layers,
        "vocab_size": config["vocab_size"],
        "context_length": config["max_position_embeddings"],
        "embedding_length": config["hidden_size"],
        "feed_forward_length": config["intermediate_size"],
        "full_attention_interval": config["layer_types"].index("full_attention") + 1,
        "attention.head_count": config["num_attention_heads"],
        "attention.head_count_kv": config["num_key_value_heads"],
        "attention.key_length": config["head_dim"],
        "attention.value_length": config["head_dim"],
        "rope.dimension_count": 2 * sum(rope["mrope_section"]),
        "ssm.conv_kernel": config["linear_conv_kernel_dim"],
        "ssm.state_size": config["linear_key_head_dim"],
        "ssm.group_count": config["linear_num_key_heads"],
        "ssm.time_step_rank": config["linear_num_value_heads"],
        "ssm.inner_size": config["linear_num_value_heads"] * config["linear_value_head_dim"],
    }
    for key, value in integers.items():
        writer.add_uint32(f"qwen35.{key}", value)
    writer.add_float32("qwen35.attention.layer_norm_rms_epsilon", config["rms_norm_eps"])
    writer.add_array("qwen35.rope.dimension_sections", [*rope["mrope_section"], 0])
    writer.add_string("tokenizer.ggml.model", "none")

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.QWEN35, layers)
    for key, weight in load_file(checkpoint.path("model.safetensors")).items():
        if "language_model." in key:
            key = key.replace("language_model.", "").replace("dt_bias", "dt_proj.bias")
            weight = -weight.exp() if key.endswith("A_log") else weight
            stored = weight.half() if weight.ndim == 2 else weight.float().squeeze()
            writer.add_tensor(str(names.get_name(key, (".weight", ".bias"))), stored.numpy())
    for write in (writer.write_header_to_file, writer.write_kv_data_to_file, writer.write_tensors_to_file):
        write()
    writer.close()
    return path


def _quantize(source: Path, name: str) -> Path:
    settings, target = llama.llama_model_quantize_default_params(), source.with_stem(name)
    settings.ftype = getattr(llama, f"LLAMA_FTYPE_MOSTLY_{name}")
    assert llama.llama_model_quantize(bytes(source), bytes(target), ctypes.pointer(settings)) == 0
    return target


@contextmanager
def _context(path: Path, tokens: int, flash: bool) -> Iterator[Any]:
    model = llama.llama_model_load_from_file(bytes(path), llama.llama_model_default_params())
    assert model is not None
    settings = llama.llama_context_default_params()
    settings.n_ctx, settings.n_seq_max, settings.flash_attn_type = BATCH * tokens, BATCH, int(flash)
    settings.n_threads = settings.n_threads_batch = torch.get_num_threads()
    context = llama.llama_init_from_model(model, settings)
    assert context is not None
    try:
        yield context
    finally:
        llama.llama_free(context)
        llama.llama_model_free(model)


def _step(context: Any, sequences: Sequence[int], places: Sequence[int]) -> None:
    """Feeds each sequence arbitrary tokens at these places, and computes logits for the last."""
    batch = llama.llama_batch_init(len(sequences) * len(places), 0, 1)
    for row, (sequence, place) in enumerate(product(sequences, places)):
        batch.token[row], batch.pos[row], batch.logits[row] = (31 * place + sequence) % 700, place, place == places[-1]
        batch.n_seq_id[row], batch.seq_id[row][0], batch.n_tokens = 1, sequence, row + 1
    assert llama.llama_decode(context, batch) == 0
    llama.llama_synchronize(context)
    llama.llama_batch_free(batch)
