"""The folder in which one node keeps its files.

The command line imports this module on every run, so it stays light.
"""

import os
import stat
from pathlib import Path
from shlex import quote

from kdpnode.errors import KdpError

MAX_SOCKET_PATH_BYTES = 103  # macOS's limit; Linux allows 107.
# Not $TMPDIR: a service and a shell must arrive at the same path.
SHORT_SOCKETS = Path("/tmp")


class Home:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser().resolve()
        self.lock = self.path / "lock"
        self.log = self.path / "node.log"
        self.identity_file = self.path / "identity.json"
        self.request_file = self.path / "request-keys.json"
        self.secret_file = self.path / "secret.json"
        self.charter_file = self.path / "charter.json"
        self.settings_file = self.path / "settings.json"
        self.state_file = self.path / "state.json"
        self.token_file = self.path / "token"
        self.metrics_token_file = self.path / "metrics-token"
        self.api_keys = self.path / "keys"

    def __repr__(self) -> str:
        return f"Home({str(self.path)!r})"

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def kdp(self) -> str:
        """How a command for this home starts."""
        return (
            "kdp" if self.path == default_home().path else f"KDP_HOME={quote(str(self.path))} kdp"
        )

    @property
    def socket(self) -> Path:
        """The local API's socket: in the home, unless that path is too long for a socket."""
        inside = self.path / "kdp.sock"
        if len(bytes(inside)) <= MAX_SOCKET_PATH_BYTES:
            return inside
        from hashlib import sha256  # Loading OpenSSL would slow every other command.

        return _short_socket_folder() / f"{sha256(bytes(self.path)).hexdigest()[:32]}.sock"


def default_home() -> Home:
    """Return the home in `KDP_HOME`, or else the platform's place for a user's data."""
    if chosen := os.environ.get("KDP_HOME"):
        return Home(chosen)
    from platformdirs import user_data_path

    return Home(user_data_path("kdpnode"))


def _short_socket_folder() -> Path:
    folder = SHORT_SOCKETS / f"kdp-{os.geteuid()}"
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
        found = folder.lstat()
    except OSError as error:
        raise KdpError(f"cannot make {folder}: {error.strerror}. Use a shorter home.") from error
    # Clients check this too: whoever controls the folder could pose as the node, and be sent
    # positions.
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid() or found.st_mode & 0o077:
        raise KdpError(
            f"{folder} is not a folder that only you can open. Remove it, or use a shorter home."
        )
    return folder
