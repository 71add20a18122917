"""The apps behind MCP, with a fresh state per episode and a judge."""

from fairpair.spec.cohort import Cohort
from fairpair.spec.mode import IMPORT_PATH
from fairpair.system.errors import BadInput
from fairpair.system.imports import import_object
from fairpair.worlds.base import Session, World
from fairpair.worlds.tool_result import ToolResult

__all__ = ["Session", "ToolResult", "World", "make_world"]

KINDS = {
    "appworld": "fairpair.worlds.appworld:AppWorld",
    "bfcl": "fairpair.worlds.bfcl:Bfcl",
    "errands": "fairpair.worlds.errands:Errands",
    "factory": "fairpair.worlds.factory:Factory",
    "functions": "fairpair.worlds.functions:FunctionsWorld",
    "mcp": "fairpair.worlds.mcp:McpWorld",
    "tau2": "fairpair.worlds.tau2:Tau2",
}


def make_world(cohort: Cohort) -> World:
    """Return the world that a cohort names, not yet started."""
    kind = cohort.world.kind
    place = f"{cohort.path}: world.kind"
    if kind not in KINDS and not IMPORT_PATH.fullmatch(kind):
        raise BadInput(f"{place}: {kind!r} is no world. Use {', '.join(KINDS)} or module:Class.")
    try:
        world_class = import_object(KINDS.get(kind, kind), cohort.folder)
    except BadInput as error:
        raise BadInput(f"{place}: {error}") from error
    if not (isinstance(world_class, type) and issubclass(world_class, World)):
        raise BadInput(f"{place}: {kind} must be a subclass of fairpair.World.")
    world = world_class(cohort.world, cohort.folder)
    world.denied_tools = cohort.hitl.denied_tools
    world.key_variables = cohort.key_variables
    return world
