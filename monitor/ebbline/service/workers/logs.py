"""Structured logs: one JSON object on each line, with secrets removed."""

import json
import logging
from datetime import UTC, datetime

from ebbline.common.secrets import scrub

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime", "data", "color_message"}


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {"time": datetime.fromtimestamp(record.created, UTC).isoformat(), "level": record.levelname.lower()}
        entry |= {"logger": record.name, "message": record.getMessage()}
        entry |= {"error": self.formatException(record.exc_info)} if record.exc_info else {}
        entry |= {key: value for key, value in vars(record).items() if key not in _STANDARD}
        return json.dumps(
            {key: value if isinstance(value, int | float) else scrub(str(value)) for key, value in entry.items()}
        )


def log_as_json(**_: object) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("ebbline").setLevel(logging.INFO)
