"""Spanish sentences from a small grammar, spoken by eSpeak NG."""

import json
import random
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

_PEOPLE = (
    "el niño, la niña, el padre, la madre, el abuelo, la abuela, el médico, la maestra, el vecino, la vecina, el "
    "pintor, la doctora, el soldado, la reina, el perro, la gata, mi hermano, mi hermana, tu amigo, tu prima, "
    "Carlos, María, Pedro, Lucía"
).split(", ")
_VERBS = tuple(
    "compra vende busca mira lleva trae pinta lava rompe quiere tiene pierde guarda abre cierra toca deja esconde "
    "dibuja necesita".split()
)
_THINGS = (
    "un libro, una mesa, un coche, una silla, un reloj, una carta, un zapato, una camisa, un barco, una puerta, un "
    "plato, una ventana, un sombrero, una botella, un cuchillo, una manzana, un espejo, una guitarra, un regalo, "
    "una caja, dos flores, tres llaves, cuatro vasos, cinco monedas"
).split(", ")
_SETTINGS = (
    "hoy, ahora, siempre, despacio, temprano, también, aquí, en casa, en Madrid, en invierno, en verano, con "
    "cuidado, con alegría, sin prisa, sin permiso, cada lunes, cada domingo, de noche, esta tarde, otra vez"
).split(", ")
TRAINING_VOICES = tuple(
    "m1 m2 m4 m5 m6 m8 f1 f2 f4 f5 adam Alex Andrea Andy Annie antonio belinda benjamin david Denis ed linda max "
    "miguel paul pedro steph victor".split()
)
VALIDATION_VOICES = tuple("m3 m7 f3 Alicia pablo john".split())
TEST_VOICES = tuple("Michael Hugo Marco quincy aunty anika".split())
_ACCENTS, _WORDS_A_MINUTE, _PITCHES = ("es", "es-419"), (145, 185), (35, 65)


def sentences(seed: int) -> Iterator[str]:
    """No two are alike. Where the setting stands varies, and some have none, so that place does not tell the word."""
    chance, seen = random.Random(seed), set()
    while True:
        parts = [chance.choice(words) for words in (_PEOPLE, _VERBS, _THINGS)]
        if (core := tuple(parts)) in seen:
            continue
        seen.add(core)
        if (place := chance.choice([0, 3, 3, None])) is not None:
            parts.insert(place, chance.choice(_SETTINGS))
        text = " ".join(parts)
        yield f"{text[0].upper()}{text[1:]}."


def speak(folder: Path, name: str, texts: Sequence[str], voices: Sequence[str]) -> Path:
    """Writes the clips, and gives their manifest."""
    (folder / name).mkdir(parents=True, exist_ok=True)
    chance, rows = random.Random(name), []
    for number, text in enumerate(texts):
        path, voice = f"{name}/{number}.wav", f"{chance.choice(_ACCENTS)}+{chance.choice(voices)}"
        manner = ["-s", str(chance.randint(*_WORDS_A_MINUTE)), "-p", str(chance.randint(*_PITCHES))]
        if not (folder / path).exists():
            subprocess.run(["espeak-ng", "-v", voice, *manner, "-w", folder / path, text], check=True)
        rows.append(json.dumps({"path": path, "text": text, "voice": voice.partition("+")[2]}) + "\n")
    (manifest := folder / f"{name}.jsonl").write_text("".join(rows))
    return manifest
