"""Where the checkout and its interpreter are."""

import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


PYTHON = sys.executable
