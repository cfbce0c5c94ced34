"""Gives each sample its split, from a hash of its file or group alone. So no sample moves as the archive grows."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tinyomni.errors import UsageError
from tinyomni.exports.config import ExportConfig
from tinyomni.store.columns import metadata_column
from tinyomni.text.splits import split_hash

SPLITS = ("train", "validation", "test")


def assign_splits(samples: pa.Table, config: ExportConfig) -> tuple[pa.Array, np.ndarray]:
    """Each one's split; and those that must go, as their group is on another side than their file's first sample."""
    groups = samples["uri"]
    if config.split_by:
        if (values := metadata_column(samples["metadata"], config.split_by)) is None:
            raise UsageError(f"No row has a value in a manifest column named {config.split_by}. Check --split-by.")
        groups = pc.coalesce(pc.utf8_lower(values), groups)
    encoded = groups.combine_chunks().dictionary_encode()
    hashes = np.array(list(map(split_hash, encoded.dictionary.to_pylist())))[encoded.indices.to_numpy()]
    # From opposite ends, so that changing one share leaves the other split as it is.
    sides = np.where(hashes < config.validation, 1, np.where(hashes >= 1 - config.test, 2, 0))
    files = samples["uri"].combine_chunks().dictionary_encode().indices.to_numpy()
    first_sides = sides[np.unique(files, return_index=True)[1]]
    return pa.array(SPLITS).take(sides), sides != first_sides[files]
