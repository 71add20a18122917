"""AppWorld's apps and evaluator, served from an environment of their own."""

from fairpair.worlds.appworld.data import ENVIRONMENT, download_command
from fairpair.worlds.appworld.world import AppWorld

__all__ = ["ENVIRONMENT", "AppWorld", "download_command"]
