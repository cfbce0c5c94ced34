"""An export's dataset card, and the same facts as JSON."""

import json
from collections.abc import Sequence
from typing import Any

import yaml

import tinyomni
from tinyomni.storage.unfinished import CARD, Destination
from tinyomni.text.markdown import code, table

FACTS = "export.json"
_PARAKEET_CREDIT = (
    "Speech was transcribed with NVIDIA's [Parakeet](https://huggingface.co/nvidia/parakeet-tdt-0.6b-v3), "
    "whose weights are under [CC BY 4.0](https://creativecommons.org/licenses/by/4.0/)."
)


def write_card(folder: Destination, facts: dict[str, Any], sections: Sequence[str], **header: Any) -> None:
    front = yaml.safe_dump({"annotations_creators": ["machine-generated"], "tags": ["tinyomni"]} | header)
    models = table(("Model and revision", "Rows"), [(code(name), f"{n:,}") for name, n in facts["models"].items()])
    opening = [
        f"---\n{front}---",
        f"# Export of {code(facts['source'])} as {facts['format']}",
        f"**All of its text was written by a model, and no person has checked it.** Expect wrong words and invented "
        f"detail. The rights in the source media apply. Made by tinyomni {tinyomni.__version__}.",
        models,
        *(
            [_PARAKEET_CREDIT]
            if any("asr=cascade" in model or "parakeet" in model for model in facts["models"])
            else []
        ),
    ]
    folder.publish(FACTS, json.dumps(facts, indent=1, ensure_ascii=False).encode())
    folder.publish(CARD, ("\n\n".join([*opening, *sections]) + "\n").encode())
