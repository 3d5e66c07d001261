"""The sessions that were signed out, kept until their cookies would have expired."""

from datetime import datetime

from monitor.store.connection import Db, upsert
from monitor.store.tables import ended_sessions


def end(db: Db, session: str, expires_at: datetime) -> None:
    upsert(db, ended_sessions, [{"id": session, "expires_at": expires_at}])


def has_ended(db: Db, session: str) -> bool:
    return bool(db.execute(ended_sessions.select().filter_by(id=session)).first())
