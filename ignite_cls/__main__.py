"""``python -m ignite_cls COMMAND``."""

import sys

from .commands import main

if __name__ == "__main__":
    sys.exit(main())
