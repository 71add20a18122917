"""A bundled world of five apps on SQLite, with logins, paging and look-alike names."""

from fairpair.worlds.errands.world import Errands

__all__ = ["Errands"]
