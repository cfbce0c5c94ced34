"""The commands that read an output."""

import json
from typing import Annotated, Any

import typer

import tinyomni
from tinyomni.cli.flags import with_flags
from tinyomni.cli.shared import AsJson, Results, StorageConfig, plain_failures, storage_of
from tinyomni.display import count, printable, say
from tinyomni.exports.config import ExportConfig
from tinyomni.options import read_storage_options


def status(uri: Results, as_json: AsJson = False, config: StorageConfig = None) -> None:
    """Show an output's counts, errors by cause, media hours and runs."""
    from tinyomni.review.status import describe, status_of

    with plain_failures(), storage_of(config):
        found = status_of(uri)
    print(json.dumps(found, ensure_ascii=False, indent=2) if as_json else describe(found))


@with_flags(ExportConfig)
def export(config: StorageConfig = None, **options: Any) -> None:
    """Write subtitles, or a training dataset."""
    with plain_failures("Stopped. The export is unfinished, and the same command does it again."):
        facts = tinyomni.export(config=config, **options)
    written = count(facts["samples"], "sample") if "samples" in facts else count(facts["files"], "subtitle file")
    outcome = (
        f"Would cut {written}, duplicates included." if options["dry_run"] else f"Wrote {written} to {facts['to']}."
    )
    print(printable(outcome))
    for each in facts.get("counts", []):
        hours = f", {each['hours']:,.2f} hours" if each["hours"] else ""
        print(f"  {each['split']}: {each['samples']:,} {each['kind']}{hours}")
    for reason, kinds in facts.get("dropped", {}).items():
        print(f"  Left out ({reason}): {', '.join(f'{number:,} {kind}' for kind, number in kinds.items())}")
    if facts["failed_rows"]:
        print(f"  {count(facts['failed_rows'], 'row')} had failed, and gave nothing.")


def report(
    uri: Results,
    to: Annotated[str, typer.Option(metavar="DIR", help="A new folder, or that of an earlier report.")],
    sample: Annotated[int, typer.Option(min=1, max=5000, help="The most files to show.")] = 200,
    media: Annotated[bool, typer.Option(help="Put small copies of the sound and pictures beside the page.")] = True,
    config: StorageConfig = None,
) -> None:
    """Write a page for reviewing the results, which works offline."""
    from tinyomni.review.report.page import write_report

    with plain_failures():
        print(printable(write_report(uri, to, sample, media, read_storage_options(config))))


def search(
    uri: Results,
    query: Annotated[list[str], typer.Argument(metavar="QUERY", help='Words, a prefix*, or a "phrase".')],
    limit: Annotated[int, typer.Option(min=0, help="The most places to print; 0 for all.")] = 100,
    as_json: AsJson = False,
    config: StorageConfig = None,
) -> None:
    """Find the sentences and captions that hold all the words, whatever their case and accents."""
    from tinyomni.review import search

    with plain_failures(), storage_of(config):
        found = search.search(uri, " ".join(query), limit)
    if as_json:
        print(json.dumps(found, ensure_ascii=False, indent=2))
        return
    for line in search.describe(found):
        print(line)
    more = f", of which the first {limit:,} are shown; --limit 0 shows all" if 0 < limit < found["total"] else ""
    say(f"Found {count(found['total'], 'place')}{more}.")


def evaluate(
    uri: Results,
    references: Annotated[str, typer.Option(metavar="FILE", help="A manifest with a text or captions column.")],
    against: Annotated[str | None, typer.Option(metavar="URI", help="Another output to compare with.")] = None,
    by: Annotated[str | None, typer.Option(metavar="COLUMN", help="Also score each value of this column.")] = None,
    root: Annotated[str | None, typer.Option(help="Where the references' relative paths start.")] = None,
    worst: Annotated[int, typer.Option(min=0, help="How many of the worst files to show.")] = 5,
    bertscore: Annotated[bool, typer.Option("--bertscore", help="Also score captions with BERT.")] = False,
    as_json: AsJson = False,
    config: StorageConfig = None,
) -> None:
    """Score transcripts and captions against references, or compare two outputs."""
    from tinyomni.eval.evaluate import evaluate
    from tinyomni.eval.report import describe

    with plain_failures(), storage_of(config):
        result = evaluate(uri, references, against, by, root, worst, bertscore)
    print(json.dumps(result, ensure_ascii=False, indent=2) if as_json else describe(result))
