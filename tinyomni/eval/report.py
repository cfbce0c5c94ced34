"""An evaluation as lines of text."""

from collections.abc import Iterator
from textwrap import shorten
from typing import Any

from tinyomni.display import count, printable

_MEASURES = {  # a label, a number's format, and whether less is better
    "wer": ("WER", ".1%", True),
    "cer": ("CER", ".1%", True),
    "keyword_overlap": ("Keyword overlap", ".3f", False),
    "bertscore": ("BERTScore F1", ".3f", False),
    "caption_words": ("Words in a caption", ".1f", None),
}
_GROUPS_SHOWN, _TEXT_SHOWN = 20, 200


def describe(result: dict[str, Any]) -> str:
    return "\n".join(map(printable, _lines(result)))


def _lines(result: dict[str, Any]) -> Iterator[str]:
    blank = f", and {result['blank_references']:,} blank ones that are not scored" if result["blank_references"] else ""
    yield f"{count(result['references'], 'reference')}{blank}. Intervals are 95%."
    yield f"Text is compared in {result['normalization']}."
    for output in filter(None, (result, result.get("against"))):
        yield from ("", output["uri"], *_output(output, result["by"]))
    if "difference" in result:
        yield from ("", "The first less the second, file by file:")
        for name, score in result["difference"]["scores"].items():
            yield f"  {_MEASURES[name][0]:20}{_figure(name, score, '+')}{_verdict(name, score)}"
        yield from _groups(result["difference"]["groups"], result["by"], "+")


def _output(output: dict[str, Any], by: str | None) -> Iterator[str]:
    files = output["files"]
    lost = "; those with no row or an error count as having no text" if files["error"] + files["missing"] else ""
    yield f"  {', '.join(f'{n:,} {status}' for status, n in files.items() if n)}{lost}."
    if output["rows_without_reference"]:
        yield f"  Not scored, for lack of a reference: {count(output['rows_without_reference'], 'row')}."
    for name, score in output["scores"].items():
        yield f"  {_MEASURES[name][0]:20}{_figure(name, score)} over {count(score['files'], 'file')}"
    yield from _groups(output["groups"], by)
    for heading, worst in zip(("Most wrong words", "Least overlap"), output["worst"].values(), strict=True):
        yield from [f"  {heading}:"] if worst else []
        for file in worst:
            is_speech = "errors" in file
            score = f"{file['errors']:,} in {file['words']:,}" if is_speech else f"{file['keyword_overlap']:.2f}"
            yield f"    {file['id']} ({file['status']}): {score}"
            yield f"      reference: {shorten(file['reference'] if is_speech else file['reference'][0], _TEXT_SHOWN)}"
            yield f"      output:    {shorten(file['text'], _TEXT_SHOWN)}"


def _groups(groups: dict[str, dict[str, Any]], by: str | None, sign: str = "") -> Iterator[str]:
    if groups:
        yield f"  By {by}{f', the largest {_GROUPS_SHOWN} of {len(groups):,}' if len(groups) > _GROUPS_SHOWN else ''}:"
    for group, scores in list(groups.items())[:_GROUPS_SHOWN]:
        figures = (f"{_MEASURES[name][0]} {_figure(name, score, sign)}" for name, score in scores.items())
        files = max((score["files"] for score in scores.values()), default=0)
        yield f"    {group} ({count(files, 'file')}): {', '.join(figures)}"


def _figure(name: str, score: dict[str, Any], sign: str = "") -> str:
    style = sign + _MEASURES[name][1]
    interval = " ({:{style}} to {:{style}})".format(*score["interval"], style=style) if score["interval"] else ""
    return f"{score['value']:{style}}{interval}"


def _verdict(name: str, score: dict[str, Any]) -> str:
    if (less_is_better := _MEASURES[name][2]) is None:
        return ""
    if not score["interval"] or score["interval"][0] <= 0 <= score["interval"][1]:
        return ": within noise"
    return f": the {'first' if (score['value'] < 0) == less_is_better else 'second'} is better"
