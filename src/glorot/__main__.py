import sys

from glorot.cli import main

sys.exit(main())
