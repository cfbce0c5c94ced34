"""Finds samples whose sound is the same as an earlier one's, or whose picture is nearly so."""

import hashlib
from collections import defaultdict

import numpy as np
import pyarrow as pa
from PIL import Image
from scipy.fft import dctn

_SIDE, _FREQUENCIES = 64, 16  # 256 bits: the usual 64 cannot tell two pages of text apart
_HASH_BYTES, _BAND_BYTES = _FREQUENCIES**2 // 8, 3
_MOST_BITS, _MOST_LEVELS = 20, 12  # by which near duplicates differ, in the hash and in each mean colour
_MOST_RIVALS = 64  # in one band: keeps time linear where thousands of pictures are alike there, and nowhere else
PERCEPTUAL_HASH_BYTES = _HASH_BYTES + 3


def sound_hash(levels: np.ndarray) -> bytes:
    return hashlib.blake2b(levels.tobytes(), digest_size=16).digest()


def perceptual_hash(pixels: np.ndarray) -> bytes:
    """The signs of its low frequencies, which outlast scaling and compression; then its mean colour."""
    small = Image.fromarray(pixels).resize((_SIDE, _SIDE), Image.Resampling.BOX)
    low = dctn(np.asarray(small.convert("L"), np.float32))[:_FREQUENCIES, :_FREQUENCIES]
    return np.packbits(low > np.median(low)).tobytes() + np.asarray(small).mean((0, 1)).astype(np.uint8).tobytes()


def repeats(values: pa.ChunkedArray) -> np.ndarray:
    codes = values.combine_chunks().dictionary_encode().indices.to_numpy()
    return codes <= np.maximum.accumulate(np.append(-1, codes[:-1]))  # codes are given in order of appearance


def near_repeats(values: pa.ChunkedArray) -> np.ndarray:
    """Only pictures that share a band of their hashes are compared, which misses a few near the limit."""
    is_repeat = repeats(values)
    places = np.flatnonzero(~is_repeat)
    hashes = np.frombuffer(b"".join(values.take(places).to_pylist()), np.uint8).reshape(-1, PERCEPTUAL_HASH_BYTES)
    bands = hashes[:, : _HASH_BYTES // _BAND_BYTES * _BAND_BYTES].reshape(
        len(hashes), _HASH_BYTES // _BAND_BYTES, _BAND_BYTES
    )
    keys = bands.astype(np.int32) @ 256 ** np.arange(_BAND_BYTES, dtype=np.int32) + (
        np.arange(bands.shape[1], dtype=np.int32) << 24
    )
    _, inverse, counts = np.unique(keys, return_inverse=True, return_counts=True)
    is_shared = (counts > 1)[inverse].reshape(keys.shape)
    kept: dict[int, list[tuple[int, bytes]]] = defaultdict(list)
    for number in np.flatnonzero(is_shared.any(1)):
        content, shared = hashes[number].tobytes(), keys[number][is_shared[number]].tolist()
        own = int.from_bytes(content[:_HASH_BYTES]), content[_HASH_BYTES:]
        if any(_are_near(own, other) for key in shared for other in kept[key][-_MOST_RIVALS:]):
            is_repeat[places[number]] = True
        else:
            for key in shared:
                kept[key].append(own)
    return is_repeat


def _are_near(one: tuple[int, bytes], other: tuple[int, bytes]) -> bool:
    is_alike = (one[0] ^ other[0]).bit_count() <= _MOST_BITS
    return is_alike and all(abs(a - b) <= _MOST_LEVELS for a, b in zip(one[1], other[1], strict=True))
