"""How the store and the sources reach a database server."""

import sqlalchemy as sa

_CONNECT = {"connect_timeout": 10}
# Left to the system's two hours, a connection that the network has dropped would hold its work that long.
_KEEP_ALIVE = {"keepalives_idle": 30, "keepalives_interval": 10, "keepalives_count": 3, "tcp_user_timeout": 60_000}
OPTIONS = {"postgresql": _CONNECT | _KEEP_ALIVE, "mysql": _CONNECT, "mariadb": _CONNECT}
DRIVERS = {
    "postgres": "postgresql+psycopg",
    "postgresql": "postgresql+psycopg",
    "mysql": "mysql+pymysql",
    "mariadb": "mysql+pymysql",
}


def with_driver(url: str) -> sa.URL:
    try:
        parsed = sa.make_url(url)
    except ValueError:  # its own message would quote what stands in the port's place
        raise ValueError("the URL's port is not a number; write it as user:password@host:port/database") from None
    if "@" in (parsed.host or ""):  # the rest of the password would be looked up, and shown, as the host
        raise ValueError("the URL has two @ signs; write the one in the password as %40")
    return parsed.set(drivername=DRIVERS.get(parsed.drivername, parsed.drivername))


def connect_options(url: sa.URL) -> dict[str, int]:
    """The driver's time limits, except those that the URL sets itself."""
    options = OPTIONS.get(url.get_backend_name(), {})
    return {name: value for name, value in options.items() if name not in url.query}
