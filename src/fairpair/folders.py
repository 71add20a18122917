"""Where fairpair keeps what it can build again."""

import os
from pathlib import Path


def cache_folder() -> Path:
    if chosen := os.environ.get("FAIRPAIR_CACHE"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fairpair"
