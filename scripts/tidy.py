"""Run clang-tidy on every file that a build compiles, or on those named after the build folder."""

import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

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


def is_clean(entry: dict[str, str]) -> bool:
    command = ["clang-tidy", "--quiet", entry["file"], "--", *clang_flags(entry)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        print(done.stdout or done.stderr, end="", flush=True)
    return done.returncode == 0


def main() -> int:
    build, *named = sys.argv[1:]
    entries = json.loads((Path(build) / "compile_commands.json").read_text())
    entries = [entry for entry in entries if "cmake_pch" not in entry["file"]]
    if named:
        wanted = {Path(name).resolve() for name in named}
        entries = [entry for entry in entries if Path(entry["file"]).resolve() in wanted]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        clean = sum(pool.map(is_clean, entries))
    print(f"clang-tidy: {clean} of {len(entries)} files are clean")
    return 0 if entries and clean == len(entries) else 1


if __name__ == "__main__":
    sys.exit(main())
