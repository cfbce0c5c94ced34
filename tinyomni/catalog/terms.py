"""Reads a glossary file."""

from tinyomni.errors import UsageError
from tinyomni.storage.errors import storage_errors
from tinyomni.storage.locations import filesystem, resolve
from tinyomni.storage.redaction import redact
from tinyomni.storage.retries import retrying
from tinyomni.text.glossary import LONGEST_TERM, MOST_TERMS, Glossary


def read_glossary(given: str) -> Glossary:
    name = f"The glossary {redact(given)}"
    with storage_errors(f"The glossary {given} cannot be read", "Check the path and your access to it"):
        storage, path = filesystem(resolve(given))
        content = retrying(lambda: storage.cat_file(path))
    try:
        lines = content.decode("utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise UsageError(f"{name} is not UTF-8 text. Save it as UTF-8.") from None
    # A spreadsheet puts quotes around a term with a comma, and separators after it where other columns are empty.
    terms = [line.strip().rstrip(";,\t").strip('"') for line in lines if not line.lstrip().startswith("#")]
    if long := [term for term in terms if len(term) > LONGEST_TERM]:
        raise UsageError(
            f"{name} has a line of over {LONGEST_TERM} characters, {long[0][:30]!r}. Give one term a line."
        )
    if sum(map(bool, terms)) > MOST_TERMS:
        raise UsageError(f"{name} has over {MOST_TERMS:,} terms. Move some to the manifest's glossary column.")
    return Glossary(terms)
