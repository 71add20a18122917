"""The multi-turn base set of the Berkeley Function Calling Leaderboard (Apache-2.0)."""

from fairpair.worlds.bfcl.package import ENVIRONMENT
from fairpair.worlds.bfcl.world import Bfcl

__all__ = ["ENVIRONMENT", "Bfcl"]
