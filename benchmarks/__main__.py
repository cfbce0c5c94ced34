"""Prints the table of docs/performance.md. Needs the `peers` extra, and over an hour on two idle cores."""

import argparse
import subprocess
import sys
from importlib import import_module
from pathlib import Path

PARTS = {
    "fused": ("fused", "rows"),
    "speech": ("speech", "small_rows"),
    "turbo": ("speech", "turbo_rows"),
    "quality": ("speech", "quality_rows"),
    "int8": ("speech", "int8_rows"),
    "glossary": ("speech", "glossary_rows"),
    "parakeet": ("parakeet", "rows"),
    "captions": ("captions", "rows"),
    "decoding": ("decoding", "rows"),
    "job": ("job", "rows"),
    "long": ("scale", "long_rows"),
    "plan": ("scale", "plan_rows"),
    "many": ("scale", "many_rows"),
    "results": ("results", "rows"),
}
_WITHOUT_CORPUS = ("fused", "long", "plan", "many", "results")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--part", choices=PARTS, help="run only this, and print no heading")
    parser.add_argument("--corpus", type=Path, default=Path(__file__).parents[2] / "shared/corpus")
    options = parser.parse_args()
    if options.part not in _WITHOUT_CORPUS and not options.corpus.is_dir():
        parser.error(f"there is no corpus at {options.corpus}; only the parts {', '.join(_WITHOUT_CORPUS)} need none")
    if options.part is None:
        print("| Work | Seconds | Against | Seconds | Ratio | Note |\n" + "| --- " * 6 + "|", flush=True)
        for part in PARTS:  # each in its own process, so that no peer's threads or memory disturb another
            subprocess.run([sys.executable, "-m", "benchmarks", "--part", part, "--corpus", options.corpus], check=True)
        return

    from tinyomni.model.loading import quiet_transformers

    quiet_transformers()
    module, function = PARTS[options.part]
    for row in getattr(import_module(f"benchmarks.{module}"), function)(options.corpus.resolve()):
        print(row, flush=True)


if __name__ == "__main__":
    main()
