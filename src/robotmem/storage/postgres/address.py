"""A `postgresql://` URL, and a name for it that holds no secret."""

import re
from dataclasses import dataclass, field
from urllib.parse import unquote, urlencode

from psycopg import ProgrammingError
from psycopg.conninfo import conninfo_to_dict

from robotmem.core.errors import ValidationError

DEFAULT_SCHEMA = "robotmem"

_URL = re.compile(
    r"postgres(?:ql)?://(?P<login>[^@/]*@)?(?P<place>[^@?]*)(?:\?(?P<query>.*))?", re.I | re.S
)
_SCHEMA = re.compile(r"(?!pg_)[a-z_][a-z0-9_]{0,62}")


@dataclass(frozen=True, slots=True)
class Address:
    name: str
    schema: str
    # What libpq connects by, the password included.
    parameters: dict[str, str] = field(repr=False)


def parse_url(url: str) -> Address:
    """No refusal quotes the URL: in a malformed one, any part may be a piece of the password."""
    parts = _URL.fullmatch(url.strip())
    # libpq would take a query that has an @, and no / before it, for the user's name.
    if not parts or re.search(r"\?.*=", parts["login"] or "") or "\0" in url:
        raise _malformed()
    options = [option for option in (parts["query"] or "").split("&") if option]
    schemas = [unquote(o.removeprefix("schema=")) for o in options if o.startswith("schema=")]
    rest = "&".join(option for option in options if not option.startswith("schema="))
    parameters = _parameters(f"postgresql://{parts['login'] or ''}{parts['place']}?{rest}")
    if parameters is None or not re.fullmatch(r"[0-9,]*", parameters.get("port", "")):
        raise _malformed()
    # A slip such as & for ? puts the password into a part that messages show.
    public = [value for key, value in parameters.items() if not key.endswith("password")]
    if ":" in parameters.get("user", "") or re.search(r"password\s*=", " ".join(public), re.I):
        raise _malformed()
    schema = schemas[-1].lower() if schemas else DEFAULT_SCHEMA
    if not _SCHEMA.fullmatch(schema):
        raise ValidationError(
            "db: expected schema= to be up to 63 letters, digits and underscores that begin with "
            "neither a digit nor pg_, found something else."
        )
    shown = {key: parameters[key] for key in ("host", "dbname") if re.search(f"(^|&){key}=", rest)}
    shown |= {} if schema == DEFAULT_SCHEMA else {"schema": schema}
    user = f"{parameters['user']}@" if "user" in parameters else ""
    name = f"postgresql://{user}{parts['place']}?{urlencode(shown, safe='/')}".removesuffix("?")
    return Address(name, schema, parameters)


def _parameters(url: str) -> dict[str, str] | None:
    """None rather than libpq's error, which quotes the URL and would stay chained to ours."""
    try:
        return {key: str(value) for key, value in conninfo_to_dict(url).items()}
    except (ProgrammingError, UnicodeError):
        return None


def _malformed() -> ValidationError:
    return ValidationError(
        "db: expected a URL such as postgresql://user:password@host:5432/database, with libpq's "
        "options or schema= after a ?, found one that cannot be read. It is not shown, as it may "
        "hold a password. Percent-encode any @ / ? & % or space in a password: @ is %40."
    )
