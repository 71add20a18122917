import sys

from fairpair.cli import main

sys.exit(main())
