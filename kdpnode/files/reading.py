"""Get at the contents of a file that a user named, or say why not."""

import unicodedata
from pathlib import Path

from kdpnode.errors import BadInput

MAX_FILE_BYTES = 256 * 2**20


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from error
    if len(data) > MAX_FILE_BYTES:
        raise BadInput(f"{path} is larger than the limit of {MAX_FILE_BYTES // 2**20} MiB")
    if not data or data.isspace():
        raise BadInput(f"{path} is empty")
    return data


def as_typed(text: str) -> str:
    """Compose accents and make no-break spaces plain, as they come from a keyboard."""
    return text if text.isascii() else unicodedata.normalize("NFC", text).replace("\xa0", " ")


def read_text(path: Path) -> str:
    try:
        return read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not UTF-8 text; save it as UTF-8") from None
