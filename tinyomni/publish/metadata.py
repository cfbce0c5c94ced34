"""A manifest's column, as an output keeps it in its `metadata` map."""

import pyarrow as pa
import pyarrow.compute as pc

from tinyomni.catalog.tables import column_key


def metadata_column(metadata: pa.ChunkedArray, column: str) -> pa.ChunkedArray | None:
    """However its name is capitalized. Blank cells are null, and the result is None if all are."""
    names = {name for chunk in metadata.chunks for name in chunk.keys.unique().to_pylist()}
    found = [pc.map_lookup(metadata, name, "first") for name in sorted(names) if column_key(name) == column_key(column)]
    if not found:
        return None
    values = pc.utf8_trim_whitespace(pc.coalesce(*found))
    values = pc.if_else(pc.equal(values, ""), None, values)
    return values if values.null_count < len(values) else None
