"""An error in a model's step, as one request's result."""

from tinyomni.model.nn.placement import is_out_of_memory
from tinyomni.records.request import Result


def describe_problem(error: Exception) -> str | None:
    """None where memory ran out."""
    return None if is_out_of_memory(error) else f"{type(error).__name__}: {error}".partition("\n")[0]


def failure(problem: str | None) -> Result:
    return Result(
        error=f"the model failed ({problem})" if problem else "the model ran out of memory on this input alone"
    )
