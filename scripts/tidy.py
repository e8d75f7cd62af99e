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
BATCH_FILES = 48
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
    """Roughly, what a file declares in its unnamed namespace."""
    unnamed = re.findall(r"^namespace {$(.*?)^}  // namespace$", path.read_text(), re.M | re.S)
    return set(re.findall(r"^(?!TEST)\w[^=({\n]*?(\w+)(?: final)? ?[=({:]", "".join(unnamed), re.M))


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
        if len(self.files) > 1 and not self.complaints(self.files):
            return len(self.files)
        # Two of them may only have clashed.
        found = [self.complaints([path]) for path in self.files]
        print(*found, sep="", end="", flush=True)
        return found.count("")


def batches_of(entries: list[dict[str, str]]) -> list[Batch]:
    batches: list[Batch] = []
    for entry in entries:
        path, flags = Path(entry["file"]), clang_flags(entry)
        names = private_names(path)
        fitting = (
            batch
            for batch in batches
            if batch.flags == flags and len(batch.files) < BATCH_FILES and not batch.names & names
        )
        if (batch := next(fitting, None)) is None:
            batches.append(batch := Batch(flags))
        batch.files.append(path)
        batch.names |= names
    return batches


def parts_of(entry: dict[str, str]) -> list[dict[str, str]]:
    """The files of a unity build's source, each with its command."""
    if Path(entry["file"]).parent.name != "Unity":
        return [entry]
    included = re.findall(r'#include "(.*)"', Path(entry["file"]).read_text())
    return [entry | {"file": file} for file in included]


def is_ours(path: Path) -> bool:
    return path.relative_to(ROOT).parts[0] in FOLDERS if path.is_relative_to(ROOT) else False


def main() -> int:
    build, *named = sys.argv[1:]
    entries = json.loads((Path(build) / "compile_commands.json").read_text())
    entries = [part for entry in entries for part in parts_of(entry)]
    entries = [entry for entry in entries if is_ours(Path(entry["file"]).resolve())]
    if named:
        wanted = {Path(name).resolve() for name in named}
        entries = [entry for entry in entries if Path(entry["file"]).resolve() in wanted]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        clean = sum(pool.map(Batch.count_clean, batches_of(entries)))
    print(f"clang-tidy: {clean} of {len(entries)} files are clean")
    return 0 if entries and clean == len(entries) else 1


if __name__ == "__main__":
    sys.exit(main())
