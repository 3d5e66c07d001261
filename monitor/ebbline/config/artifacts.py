"""What the readers of other tools' JSON share."""

from datetime import UTC, datetime
from typing import Annotated

from pydantic import BaseModel, ConfigDict, PlainValidator, ValidationError

FORMAT_ERRORS = (KeyError, TypeError, AttributeError, ValidationError)


def _parse_time(text: object) -> datetime:
    at = datetime.fromisoformat(str(text))
    return at.replace(tzinfo=at.tzinfo or UTC)


Moment = Annotated[datetime, PlainValidator(_parse_time)]


class ArtifactModel(BaseModel):
    """A model that ignores the keys that Ebbline does not use."""

    model_config = ConfigDict(defer_build=True)


def describe_error(error: Exception) -> str:
    """Say in a few words where a file departs from its format."""
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return f"{'.'.join(map(str, first['loc']))}: {first['msg']}".removeprefix(": ")
    return f"it lacks {error}" if isinstance(error, KeyError) else str(error)
