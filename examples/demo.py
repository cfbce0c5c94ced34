"""`make demo`: runs the job with the small model on a few samples, or on a folder, and shows the results."""

import hashlib
import shutil
import sys
import textwrap
from importlib.resources import files
from pathlib import Path
from typing import Any

import av
from PIL import Image, ImageOps

import tinyomni
from tinyomni.display import clock, printable
from tinyomni.review.report.page import write_report

ROOT = Path(__file__).resolve().parents[1]
SPEECH, PHOTOS = ROOT / "manifests/samples", Path(str(files("skimage") / "data"))
SHOWN_ROWS = 20


def make_samples(folder: Path) -> None:
    """A recording, two photos, and a narrated slide show of two more."""
    folder.mkdir(parents=True, exist_ok=True)
    for sample in (SPEECH / "bienvenida.opus", PHOTOS / "astronaut.png", PHOTOS / "rocket.jpg"):
        shutil.copy2(sample, folder)
    if (video := folder / "slides.webm").exists():
        return
    with av.open(video, "w") as output, av.open(SPEECH / "narracion.opus") as narration:
        pictures = output.add_stream("libvpx", rate=1, width=448, height=300)
        sound = output.add_stream_from_template(narration.streams.audio[0])
        for name in ["chelsea.png"] * 3 + ["coffee.png"] * 3:
            slide = ImageOps.fit(Image.open(PHOTOS / name), (448, 300))
            output.mux(pictures.encode(av.VideoFrame.from_image(slide)))
        output.mux(pictures.encode(None))
        for packet in narration.demux():
            if packet.size:
                packet.stream = sound
                output.mux(packet)


def show(row: dict[str, Any]) -> None:
    lines = [("error", row["error"])] if row["error"] else []
    lines += [(f"{clock(segment['start'])} says", segment["text"]) for segment in row["segments"] or []]
    lines += [(f"{clock(scene['start'])} shows", scene["caption"]) for scene in row["scenes"] or []]
    lines += [("shows", page["caption"]) for page in row["pages"] or []]
    print(f"\n{printable(Path(row['uri']).name)} ({', '.join([row['kind'] or 'unreadable', *row['flags']])})")
    for label, text in lines or [("", "no speech")]:
        print(
            textwrap.fill(
                printable(text or "nothing"), 100, initial_indent=f"{label:>15}  ", subsequent_indent=" " * 17
            )
        )


def main(given: str | None = None) -> None:
    media = given or ROOT / "demo-output/samples"
    if given is None:
        make_samples(Path(media))
    out = ROOT / f"demo-output/results-{hashlib.sha256(bytes(Path(media).resolve())).hexdigest()[:8]}"
    try:
        summary = tinyomni.run(media, out, model="lite")
        page = write_report(str(out), str(out.with_name(out.name.replace("results", "review"))))
    except (tinyomni.UsageError, tinyomni.JobError) as error:
        sys.exit(f"Error: {error}")
    rows = tinyomni.read(out).sort_by("uri")
    for row in rows.slice(0, SHOWN_ROWS).to_pylist():
        show(row)
    if len(rows) > SHOWN_ROWS:
        print(f"\n... and {len(rows) - SHOWN_ROWS:,} more.")
    print(f"\n{summary}")
    print(f"\nOpen this page to review them: {Path(page).as_uri()}")


if __name__ == "__main__":
    main(*sys.argv[1:])
