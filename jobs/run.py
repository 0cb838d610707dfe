"""`fusion run` for: ray job submit --working-dir . -- python jobs/run.py RECIPE KEY=VALUE"""

import sys
from pathlib import Path

if __name__ == "__main__":
    # Ray's workers import fusion from the uploaded folder, so the driver must too.
    sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
    from fusion.cli import main

    main(["run", *sys.argv[1:]])
