"""Run clang-tidy on every file that a build compiles, or on those named after the build folder."""

import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
FOLDERS = ("cli", "examples", "python", "src", "tests")
KEPT_FLAGS = ("-D", "-I", "-std=", "-fopenmp")


def clang_flags(entry: dict[str, str]) -> list[str]:
    """The flags of g++ or nvcc that decide what the code means, as clang takes them."""
    words = [part for word in shlex.split(entry["command"]) for part in split_isystem(word)]
    flags = [word for word in words if word.startswith(KEPT_FLAGS)]
    flags += [f"-isystem{words[i + 1]}" for i, word in enumerate(words) if word == "-isystem"]
    # libstdc++ 12 uses what it deprecates itself.
    flags += ["-Wno-deprecated-declarations"]
    if "-fopenmp" in flags:
        # clang-tidy ships no omp.h. GCC's will do, without one attribute that clang lacks.
        folder = subprocess.check_output(["gcc", "-print-file-name=include"], text=True).strip()
        flags += [f"-idirafter{folder}", "-D__malloc__(...)="]
    if entry["file"].endswith(".cu"):
        toolkit = Path(words[0]).resolve().parents[1]
        flags += ["-xcuda", "--cuda-host-only", "-nocudalib", "-Wno-unknown-cuda-version"]
        # Without these, NVSHMEM declares its device functions in a way that only nvcc takes.
        flags += ["-D__CUDACC_RDC__", "-DNVSHMEM_HOSTLIB_ONLY"]
        flags += [f"--cuda-path={toolkit}", f"-isystem{toolkit}/include/cccl"]
    return flags


def split_isystem(word: str) -> list[str]:
    return word.split("=", 1) if word.startswith("-isystem=") else [word]


def private_names(path: Path) -> set[str]:
    """Roughly, what a file declares in its unnamed namespace, and its `main`."""
    pattern = r"^namespace {$.*?^}  // namespace$|^int main\("
    unnamed = re.findall(pattern, path.read_text(), re.M | re.S)
    return set(
        re.findall(r"^\w[^=({\n]*?\b(\w+)(?: final)?(?: :| ?[=({])", "\n".join(unnamed), re.M)
    )


@dataclass
class Batch:
    """Files that are read as one, since the headers that they share take most of the time."""

    flags: list[str]
    files: list[Path] = field(default_factory=list)
    names: set[str] = field(default_factory=set)

    def complaints(self, files: list[Path]) -> str:
        *others, last = files
        included = [f"-include{path}" for path in others]
        options = ["--quiet", *(["--checks=-bugprone-suspicious-include"] if others else [])]
        command = ["clang-tidy", *options, str(last), "--", *self.flags, *included]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        return "" if done.returncode == 0 else done.stdout or done.stderr or "clang-tidy failed\n"

    def count_clean(self) -> int:
        found = [self.complaints(self.files)]
        if not found[0]:
            return len(self.files)
        if (
            len(self.files) > 1 and "clang-diagnostic-error" in found[0]
        ):  # two may only have clashed
            found = [self.complaints([path]) for path in self.files]
        print(*found, sep="", end="", flush=True)
        return found.count("")


def files_of(entry: dict[str, str]) -> list[Path]:
    """Our own among those that a command compiles: a unity build's source includes several."""
    path = Path(entry["file"])
    names = (
        re.findall(r'#include "(.*)"', path.read_text()) if path.parent.name == "Unity" else [path]
    )
    paths = [Path(name).resolve() for name in names]
    return [path for path in paths if any(path.is_relative_to(ROOT / each) for each in FOLDERS)]


def batches_of(entries: list[dict[str, str]], wanted: set[Path]) -> list[Batch]:
    """Files that were compiled as one stay so, and others join wherever no name clashes."""
    batches: list[Batch] = []
    for entry in entries:
        files = [path for path in files_of(entry) if not wanted or path in wanted]
        if not files:
            continue
        flags, names = clang_flags(entry), set().union(*map(private_names, files))
        fitting = (
            batch
            for batch in batches
            if batch.flags == flags and len(files) == 1 and not batch.names & names
        )
        if (batch := next(fitting, None)) is None:
            batches.append(batch := Batch(flags))
        batch.files += files
        batch.names |= names
    return sorted(batches, key=lambda batch: -len(batch.files))


def main() -> int:
    build, *named = sys.argv[1:]
    entries = json.loads((Path(build) / "compile_commands.json").read_text())
    batches = batches_of(entries, {Path(name).resolve() for name in named})
    count = sum(len(batch.files) for batch in batches)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        clean = sum(pool.map(Batch.count_clean, batches))
    print(f"clang-tidy: {clean} of {count} files are known to be clean")
    return 0 if 0 < count == clean else 1


if __name__ == "__main__":
    sys.exit(main())
