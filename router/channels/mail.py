"""E-mail in plain text, with an alert's messages in one thread."""

import smtplib
import ssl
from dataclasses import dataclass
from email.message import EmailMessage
from email.utils import formatdate

from router.channels.base import TIMEOUT, DeliveryError, Parcel, Receipt
from router.message import clip


@dataclass(frozen=True)
class Mail:
    host: str
    port: int
    security: str
    sender: str
    to: tuple[str, ...]
    username: str | None = None
    password: str | None = None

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
                server.login(self.username, self.password or "")
            # The server accepts a mail that only some of its recipients can get. That is not "sent".
            if refused := server.send_message(mail):
                raise smtplib.SMTPRecipientsRefused(refused)
