"""E-mail in plain text, with an alert's messages in one thread."""

import smtplib
import ssl
from email.message import EmailMessage
from email.utils import formatdate
from typing import Literal

from pydantic import Field

from monitor.channels.base import TIMEOUT, Channel, DeliveryError, Parcel, Receipt
from monitor.settings.values import Names, Secret, Text
from router.message import clip


class EmailChannel(Channel):
    type: Literal["email"]
    host: Text
    port: int = Field(587, ge=1, le=65535)
    security: Literal["starttls", "tls", "none"] = "starttls"
    username: Text | None = None
    password: Secret | None = None
    sender: Text
    to: Names = Field(min_length=1)

    def send(self, parcel: Parcel) -> Receipt:
        mail = EmailMessage()
        mail["Subject"] = clip(" ".join(parcel.message.title.split()), 200)
        mail["From"], mail["To"], mail["Date"] = self.sender, ", ".join(self.to), formatdate()
        mail["Message-ID"] = own_id = f"<{parcel.id}@ebbline>"
        if first := parcel.receipt.get("message_id"):
            mail["In-Reply-To"] = mail["References"] = first
        mail.set_content(parcel.message.text(), cte="quoted-printable")
        try:
            self._submit(mail)
        except smtplib.SMTPRecipientsRefused as error:
            permanent = all(code >= 500 for code, _ in error.recipients.values())
            raise DeliveryError(f"refused for {', '.join(error.recipients)}", permanent=permanent) from None
        except smtplib.SMTPResponseException as error:
            cause = f"SMTP {error.smtp_code} {error.smtp_error!r}"
            raise DeliveryError(cause, permanent=error.smtp_code >= 500) from None
        except smtplib.SMTPNotSupportedError as error:
            raise DeliveryError(str(error), permanent=True) from None
        except OSError as error:
            raise DeliveryError(f"{type(error).__name__}: {error}", unreachable=True) from None
        return {"message_id": first or own_id}

    def _submit(self, mail: EmailMessage) -> None:
        server: smtplib.SMTP
        if self.security == "tls":
            server = smtplib.SMTP_SSL(self.host, self.port, timeout=TIMEOUT, context=ssl.create_default_context())
        else:
            server = smtplib.SMTP(self.host, self.port, timeout=TIMEOUT)
        with server:
            if self.security == "starttls":
                server.starttls(context=ssl.create_default_context())
            if self.username:
                server.login(self.username, self.password.get_secret_value() if self.password else "")
            # The server accepts a mail that only some of its recipients can get. That is not "sent".
            if refused := server.send_message(mail):
                raise smtplib.SMTPRecipientsRefused(refused)
