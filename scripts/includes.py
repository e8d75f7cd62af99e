"""Check that includes point one way: a folder of the library reads only those that it links."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# Modules are loaded at run time, and have targets of their own.
MODULES = {
    "arrow": {"io"},
    "onednn": {"kernels"},
    "onnxruntime": {"import"},
    "openvino": {"import"},
    "transports": {"kernels"},
}


def links_of(library: Path) -> dict[str, set[str]]:
    """Each folder, with itself and all that it links, directly or not."""
    text = (library / "CMakeLists.txt").read_text()
    direct = {
        name: set(re.findall(r"vicinal::(\w+)", arguments))
        for name, arguments in re.findall(r"vicinal_library\((\w+)([^)]*)\)", text)
    }
    links: dict[str, set[str]] = {}
    for name, linked in (direct | MODULES).items():  # a target that comes later is never followed
        links[name] = {name}.union(*(links.get(other, set()) for other in linked))
    return links


def faults_in(library: Path) -> Iterator[str]:
    links = links_of(library)
    for path in sorted(library.glob("*/**/*.[ch]*")):
        folder = path.relative_to(library).parts[0]
        for header in re.findall(r'^#\s*include "(.*)"', path.read_text(), re.M):
            if header.endswith(".inc"):  # written by the build
                continue
            if not any(header.startswith(f"vicinal/{other}/") for other in links.get(folder, ())):
                yield f"{path}: {folder} may not include {header}"


def main() -> int:
    faults = list(faults_in(Path(sys.argv[1]) if sys.argv[1:] else ROOT / "src" / "vicinal"))
    print(*faults or ["Includes point one way."], sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
