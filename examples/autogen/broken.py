"""The teams with a wiring mistake: their clerk has no tools."""

import asyncio
import sys

from team import MODES, main

if __name__ == "__main__":
    team = MODES[sys.argv[1]]
    # The mistake: the workbench is started, and never passed to the clerk.
    asyncio.run(main(lambda shop: team(None)))
