"""The commands that read an output."""

import json
from typing import Annotated

import typer

import tinyomni
from tinyomni.cli.shared import AsJson, Results, StorageConfig, option, plain_failures, storage_in, storage_of
from tinyomni.display import count, printable, say


def status(uri: Results, as_json: AsJson = False, config: StorageConfig = None) -> None:
    """Show an output's counts, errors by cause, media hours and runs."""
    from tinyomni.status import describe, status_of

    with plain_failures(), storage_of(config):
        found = status_of(uri)
    print(json.dumps(found, ensure_ascii=False, indent=2) if as_json else describe(found))


def export(
    context: typer.Context,
    uri: Results,
    format: Annotated[str | None, option("Export", "srt, vtt, webdataset, nemo, hf or sft.")] = None,
    to: Annotated[str | None, option("Export", "A new folder or bucket prefix.", metavar="URI")] = None,
    config: StorageConfig = None,
    dry_run: Annotated[bool | None, option("Export", "Only count what the filters keep.", False, "--dry-run")] = None,
    kinds: Annotated[str | None, option("Filters", "Some of audio,image,scene,joint.", "all that fit")] = None,
    keep_flagged: Annotated[
        bool | None, option("Filters", "Keep flagged text and damaged files.", False, "--keep-flagged")
    ] = None,
    language: Annotated[str | None, option("Filters", "Keep speech in this one.", "the one expected")] = None,
    min_confidence: Annotated[float | None, option("Filters", "From 0 to 1.", "0")] = None,
    min_agreement: Annotated[float | None, option("Filters", "With the --second-opinion, from 0 to 1.")] = None,
    min_duration: Annotated[float | None, option("Filters", "Of a clip of speech, in seconds.", "0.5")] = None,
    max_duration: Annotated[float | None, option("Filters", "The same.", "30")] = None,
    min_rate: Annotated[float | None, option("Filters", "Characters spoken in a second.", "2")] = None,
    max_rate: Annotated[float | None, option("Filters", "The same.", "30")] = None,
    keep_duplicates: Annotated[
        bool | None, option("Filters", "Keep repeated sound and alike pictures.", False, "--keep-duplicates")
    ] = None,
    validation: Annotated[str | None, option("Splits", "Its share of the files.", "5%")] = None,
    test: Annotated[str | None, option("Splits", "The same.", "0%")] = None,
    split_by: Annotated[str | None, option("Splits", "A manifest column, such as speaker.", metavar="COLUMN")] = None,
    max_pixels: Annotated[int | None, option("Media", "Larger images are scaled down.", "1048576")] = None,
    frame_pixels: Annotated[int | None, option("Media", "The same for a video frame.", "230400")] = None,
    scene_frames: Annotated[int | None, option("Media", "The most frames for a scene.", "8")] = None,
    shard_mb: Annotated[float | None, option("Media", "The size of a shard.", "256")] = None,
    max_errors: Annotated[str | None, option("Media", "The share of sources that may be unreadable.", "5%")] = None,
) -> None:
    """Write subtitles, or a training dataset."""
    with plain_failures("Stopped. The export is unfinished, and the same command does it again."):
        facts = tinyomni.export(**context.params)
    written = count(facts["samples"], "sample") if "samples" in facts else count(facts["files"], "subtitle file")
    print(printable(f"Would cut {written}, duplicates included." if dry_run else f"Wrote {written} to {facts['to']}."))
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
    from tinyomni.publish.report.page import write_report

    with plain_failures():
        print(printable(write_report(uri, to, sample, media, storage_in(config))))


def search(
    uri: Results,
    query: Annotated[list[str], typer.Argument(metavar="QUERY", help='Words, a prefix*, or a "phrase".')],
    limit: Annotated[int, typer.Option(min=0, help="The most places to print; 0 for all.")] = 100,
    as_json: AsJson = False,
    config: StorageConfig = None,
) -> None:
    """Find the sentences and captions that hold all the words, whatever their case and accents."""
    from tinyomni.publish import search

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
    from tinyomni.publish.scoring.evaluate import evaluate
    from tinyomni.publish.scoring.wording import describe

    with plain_failures(), storage_of(config):
        result = evaluate(uri, references, against, by, root, worst, bertscore)
    print(json.dumps(result, ensure_ascii=False, indent=2) if as_json else describe(result))
