"""``python -m lamaudit``."""

import sys

from lamaudit.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
