"""Read a provider's API key from its file on this device."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from kdpnode.errors import BadInput
from kdpnode.storage.private import read_file

MAX_KEY_BYTES = 8192

_LINE = re.compile(
    r"(header|query)[ \t]+([\w.-]+)[ \t]*[:=][ \t]*([!-~][ -~]*)", re.ASCII | re.IGNORECASE
)


@dataclass(frozen=True, slots=True, kw_only=True)
class ApiKey:
    in_header: bool  # Otherwise it is a query parameter.
    name: str = field(repr=False)  # A slip of the hand could put the secret here too.
    secret: str = field(repr=False)


def read_api_key(path: Path) -> ApiKey | None:
    """Read `header NAME: SECRET` or `query NAME=SECRET`. No file means no key."""
    # These errors may travel to other peers, so they give neither the content nor the full path.
    subject = f"the key file {path.parent.name}/{path.name}"
    content = read_file(path, called=subject)
    if content is None:
        return None
    line = _LINE.fullmatch(content.decode("utf-8-sig", errors="replace").strip())
    if line is None or len(content) > MAX_KEY_BYTES:
        raise BadInput(
            f"{subject} must be one line of ASCII, at most {MAX_KEY_BYTES} bytes long: "
            "'header NAME: SECRET' or 'query NAME=SECRET'"
        )
    return ApiKey(in_header=line[1].lower() == "header", name=line[2], secret=line[3])
