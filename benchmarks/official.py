"""Holds `fusion evaluate` to every BLEU and chrF that the WMT organisers published.

python -m benchmarks.official DATA...
"""

import argparse
import csv
import json
import subprocess
import sys
from pathlib import Path


def check(folder: Path) -> list[float]:
    """How far each of our scores is from the official one."""
    with (folder / "official-scores.tsv").open() as file:
        official = list(csv.DictReader(file, delimiter="\t"))
    references = {path.stem[3:]: [path] for path in sorted(folder.glob("ref*"))}
    # Where two references tie under chrF the first counts, and the organisers put B first.
    references["all"] = sorted(folder.glob("ref*"), reverse=True)
    command = [sys.executable, "-m", "fusion", "evaluate", next(folder.glob("source.*")), "--json"]
    command += ["--lang", official[0]["pair"], "--translations", *folder.glob("systems/*")]
    ours = {
        name: json.loads(subprocess.check_output([*command, "--references", *files]))["systems"]
        for name, files in references.items()
    }
    differences = []
    for row in official:
        metric, _, reference = row["metric"].partition("-")
        if metric in ("bleu", "chrf"):
            score = ours[reference.removeprefix("ref")][row["system"]][metric]["score"]
            differences.append(abs(score - float(row["score"])))
    return differences


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="+", help="a folder with official-scores.tsv")
    for folder in parser.parse_args().data:
        differences = check(folder)
        print(f"{folder.name}: {len(differences)} scores, off by at most {max(differences):.1e}")
