"""_glossaries/: each glossary that some run used, under the digest by which rows name it."""

import json
from contextlib import suppress

from tinyomni.storage.folder import Folder
from tinyomni.store.schema import FORMAT_VERSION
from tinyomni.text.glossary import Glossary

GLOSSARIES = "_glossaries"


def save_glossary(folder: Folder, glossary: Glossary) -> None:
    if glossary:
        content = {"format": FORMAT_VERSION, "terms": glossary.terms}
        folder.publish(f"{GLOSSARIES}/{glossary.digest}.json", json.dumps(content, indent=1).encode())


def load_terms(folder: Folder, digest: str | None) -> list[str]:
    """Empty if the file is lost or damaged. Every term then counts as new, which only costs time."""
    if digest:
        with suppress(FileNotFoundError, ValueError, LookupError, TypeError):
            return list(json.loads(folder.read(f"{GLOSSARIES}/{digest}.json"))["terms"])
    return []
