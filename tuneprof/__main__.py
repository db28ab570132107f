import sys

from tuneprof.cli import main

sys.exit(main())
