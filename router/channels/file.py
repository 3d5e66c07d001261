"""Appends each message to a text file: a way to read what would be sent, before any service is set up."""

from dataclasses import dataclass
from pathlib import Path

from router.channels.base import DeliveryError, Parcel, Receipt


@dataclass(frozen=True)
class File:
    path: Path

    def send(self, parcel: Parcel) -> Receipt:
        try:
            with self.path.open("a", encoding="utf-8") as file:
                file.write(f"--- {parcel.message.timestamp} {parcel.id}\n{parcel.message.text()}\n\n")
        except OSError as error:
            raise DeliveryError(f"{self.path}: {error.strerror}", unreachable=True) from None
        return {}
