"""`python -m litejit`."""

import sys

from litejit._cli import main

sys.exit(main())
