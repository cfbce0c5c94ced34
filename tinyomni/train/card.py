"""The model card of a trained folder, and the same facts as JSON."""

import json
from pathlib import Path
from typing import Any

from tinyomni.text.markdown import code, table

RECORD = "training.json"
_DOINGS = {
    "align": "Its audio projector was trained on transcribed speech. The encoder and the backbone are unchanged.",
    "sft": "Its backbone was fine-tuned with LoRA on labelled examples. The adapter is merged into the weights.",
    "grpo": "Its backbone was tuned with GRPO on captions, through LoRA. The adapter is merged into the weights.",
    "convert": "Its audio projector was converted from Python code to a config. No weight is changed.",
}


def write_card(folder: Path, record: dict[str, Any]) -> None:
    (folder / RECORD).write_text(json.dumps(record, indent=1))
    facts = {name: value for name, value in record.items() if name not in ("before", "after")}
    before, after = record.get("before", {}), record.get("after", {})
    scores = [(name, f"{before[name]:.3f}" if name in before else "", f"{after[name]:.3f}") for name in after]
    sections = [
        "---\ntags: [tinyomni]\n---",
        f"# A tinyomni model from {code(record['base'])}",
        f"{_DOINGS[record['phase']]} The licences of the base and of the training data apply.",
        "```sh\ntinyomni run INPUT --out URI --model THIS_FOLDER\n```",
        table(
            ("Fact", "Value"),
            [(name.replace("_", " "), code(value)) for name, value in facts.items() if value not in (None, {})],
        ),
        "## Held-out scores",
        table(("Score", "Before", "After"), scores) if scores else "None were measured.",
        "Its quality on other material has not been measured. `tinyomni eval` does that.",
    ]
    (folder / "README.md").write_text("\n\n".join(sections) + "\n", "utf-8")
