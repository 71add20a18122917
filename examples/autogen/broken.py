"""The teams with a wiring mistake: their clerk has no tools."""

import asyncio
import sys

from team import group_chat, main, planner

if __name__ == "__main__":
    team = {"planner": planner, "group_chat": group_chat}[sys.argv[1]]
    # The mistake: the workbench is started, and never passed to the clerk.
    asyncio.run(main(lambda shop: team(None)))
