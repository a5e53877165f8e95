"""Where loopfuse keeps what must outlive the process, such as encryption keys."""

import os
from pathlib import Path
from urllib.parse import quote

from platformdirs import user_state_path


def state_dir(*names: str) -> Path:
    """A folder that only its owner can read, created if need be. Any string is safe as a name."""
    folder = Path(os.environ.get("LOOPFUSE_STATE_DIR") or user_state_path("loopfuse", appauthor=False))
    folder = folder.expanduser().absolute()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    for name in names:
        folder /= quote(name, safe="").replace(".", "%2E") or "%"
        folder.mkdir(mode=0o700, exist_ok=True)
        folder.chmod(0o700)
    return folder
