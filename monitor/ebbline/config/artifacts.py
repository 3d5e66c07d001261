"""What the readers of other tools' JSON share."""

from datetime import UTC, datetime
from typing import Annotated, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ModelWrapValidatorHandler,
    PlainValidator,
    ValidationError,
    model_validator,
)


def _parse_time(text: object) -> datetime:
    at = datetime.fromisoformat(str(text))
    return at.replace(tzinfo=at.tzinfo or UTC)


Moment = Annotated[datetime, PlainValidator(_parse_time)]


class ArtifactModel(BaseModel):
    """A model that ignores the keys that Ebbline does not use."""

    model_config = ConfigDict(defer_build=True)


class ForgivingModel(ArtifactModel):
    """A model that takes the default in place of a value which it cannot read, and says so in `problem`."""

    problem: str | None = Field(None, validation_alias="ebbline_problem")

    @model_validator(mode="wrap")
    @classmethod
    def _without_the_unreadable(cls, data: object, read: ModelWrapValidatorHandler[Self]) -> Self:
        try:
            return read(data)
        except ValidationError as error:
            unreadable = {each["loc"][0] for each in error.errors() if each["loc"]}
            kept = (
                {key: value for key, value in data.items() if key not in unreadable} if isinstance(data, dict) else {}
            )
            return read(kept | {"ebbline_problem": describe_error(error)})


def describe_error(error: Exception) -> str:
    """Say in a few words where a file departs from its format."""
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return f"{'.'.join(map(str, first['loc']))}: {first['msg']}".removeprefix(": ")
    return f"it lacks {error}" if isinstance(error, KeyError) else str(error)
