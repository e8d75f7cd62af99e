"""Measure the figures of docs/performance.md again, by running the commands that it gives.

Their output goes to the terminal and into one Markdown file, under the page's own headings. A
command that fails, as those for a GPU do without one, is recorded, and the rest go on.
"""

import argparse
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
NOTICE = "All graphs whose names end in -shaped are synthetic, as are the edge lists and grids."


def blocks_of(page: str) -> Iterator[tuple[str, str]]:
    """Each block of shell commands, with the section that it stands in."""
    section = ""
    for heading, block in re.findall(r"^## ([^\n]*)$|^```sh\n(.*?)^```$", page, re.M | re.S):
        section = heading or section
        if block:
            yield section, block


def run(block: str, data: Path | None) -> tuple[str, bool]:
    """What it printed, and whether it ran to its end."""
    if "$DATA" in block and data is None:
        return "Skipped: give --data, a folder that holds the public data sets.\n", False
    script = ["bash", "-ec", f'DATA="$1"\n{block}', "bash", str(data and data.resolve())]
    done = subprocess.run(script, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=False)
    failure = f"Failed with status {done.returncode}.\n" if done.returncode != 0 else ""
    return done.stdout + failure, not failure


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help="such as Epochs; by default all")
    parser.add_argument("--data", type=Path, help="a folder that holds the public data sets")
    parser.add_argument("--page", type=Path, default=ROOT / "docs" / "performance.md")
    parser.add_argument("--out", type=Path, default=ROOT / "build" / "figures.md")
    options = parser.parse_args()
    blocks = list(blocks_of(options.page.read_text()))
    known = list(dict.fromkeys(section for section, _ in blocks))
    if unknown := [name for name in options.sections if name not in known]:
        parser.error(f"there is no section {unknown[0]}; choose from: {', '.join(known)}")

    missing = 0
    with options.out.open("w") as file:

        def say(text: str) -> None:
            for stream in (sys.stdout, file):
                print(text, file=stream, flush=True)

        say(NOTICE)
        for name in options.sections or known:
            say(f"\n## {name}")
            for block in (block for section, block in blocks if section == name):
                say(f"\n```sh\n{block}```\n")
                output, is_whole = run(block, options.data)
                say(f"```\n{output}```")
                missing += not is_whole
        say(f"\nBlocks that failed or were skipped: {missing}")
    return 1 if missing else 0


if __name__ == "__main__":
    sys.exit(main())
