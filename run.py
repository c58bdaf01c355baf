"""python run.py activation=softsign init=normalized"""

import sys

from glorot.cli import main

if __name__ == "__main__":
    sys.exit(main(["run", *sys.argv[1:]], program="python run.py"))
