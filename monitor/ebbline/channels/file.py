"""Appends each message to a text file: a way to read what would be sent, before any service is set up."""

from typing import Literal

from ebbline.channels.base import Channel, DeliveryAttempt, DeliveryError, Receipt
from ebbline.common.settings.values import NonEmptyText


class FileChannel(Channel):
    type: Literal["file"]
    path: NonEmptyText

    def send(self, attempt: DeliveryAttempt) -> Receipt:
        try:
            with (attempt.home / self.path).open("a", encoding="utf-8") as file:
                file.write(f"--- {attempt.message.timestamp} {attempt.id}\n{attempt.message.text()}\n\n")
        except OSError as error:
            raise DeliveryError(f"{attempt.home / self.path}: {error.strerror}", unreachable=True) from None
        return {}
