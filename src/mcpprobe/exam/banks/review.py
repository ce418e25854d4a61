"""The output of `exam suggest --format json`, once its author has struck out what does not fit."""

from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ValidationError

from mcpprobe.errors import UsageError
from mcpprobe.files import read_text


class SuggestedRecord(BaseModel):
    id: str


class KeptProbe(BaseModel):
    probe: str
    revision: str | None = None
    evidence: SuggestedRecord | None = None


class ReviewedQuestion(BaseModel):
    id: Annotated[str, BeforeValidator(str)]
    line: int | None = None
    probes: list[KeptProbe] = []
    nothing_to_cite: bool = False


class Review(BaseModel):
    bank: str | None = None
    questions: list[ReviewedQuestion]


def read_review(path: Path) -> Review:
    try:
        return Review.model_validate_json(read_text(path))
    except ValidationError as error:
        first = error.errors()[0]
        place = "".join(f"[{at}]" if isinstance(at, int) else f".{at}" for at in first["loc"])
        raise UsageError(
            f"{path} is not as `exam suggest --format json` writes it. "
            f"{f'At {place}: ' if place else ''}{first['msg']}."
        ) from None
