"""Give examples their own pinned environment: python examples/setup_env.py NAME..."""

import subprocess
import sys
from pathlib import Path

EXAMPLES = Path(__file__).resolve().parent


def set_up(folder: Path) -> None:
    """Make `folder/.venv` match `folder/requirements.txt`. Quick if it already does."""
    uv, environment = [sys.executable, "-m", "uv", "--quiet"], folder / ".venv"
    python = environment / "bin" / "python"
    if not python.exists():
        subprocess.run([*uv, "venv", "--clear", "-p", sys.executable, environment], check=True)
    sync = ["pip", "sync", "--compile-bytecode", "-p", str(python)]
    subprocess.run([*uv, *sync, folder / "requirements.txt"], check=True)


if __name__ == "__main__":
    known = sorted(path.parent.name for path in EXAMPLES.glob("*/broken.toml"))
    if not sys.argv[1:] or not set(sys.argv[1:]) <= set(known):
        sys.exit(f"Name one or more of: {', '.join(known)}")
    for name in sys.argv[1:]:
        set_up(EXAMPLES / name)
