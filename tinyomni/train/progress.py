"""Lines on stderr from a training's first process."""

from accelerate import PartialState

from tinyomni.display import say


def tell(text: str) -> None:
    if PartialState().is_main_process:
        say(text)
