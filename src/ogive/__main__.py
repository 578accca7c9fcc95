"""`python -m ogive`, for where the command is not on the path."""

import sys

from ogive.cli import main

sys.exit(main())
