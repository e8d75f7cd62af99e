import subprocess
import sys

import pytest
from support.scripts import ROOT

TARGETS = """
vicinal_library(core SOURCES a.cpp)
vicinal_library(io SOURCES a.cpp PUBLIC vicinal::core)
vicinal_library(gnn SOURCES a.cpp PUBLIC vicinal::io)
vicinal_library(fdtd SOURCES a.cpp PUBLIC vicinal::io)
"""


@pytest.mark.parametrize(
    ("file", "header", "status"),
    [
        ("gnn/a.cpp", "vicinal/core/a.hpp", 0),
        ("io/deep/a.cuh", "vicinal/gnn/a.hpp", 1),
        ("fdtd/a.hpp", "vicinal/gnn/a.hpp", 1),
        ("gnn/a.cu", "cli/a.hpp", 1),
    ],
)
def test_a_folder_includes_only_what_it_links(tmp_path, file, header, status):
    (tmp_path / "CMakeLists.txt").write_text(TARGETS)
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text(f'#include "{header}"\n')
    command = [sys.executable, ROOT / "scripts" / "includes.py", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, header in done.stdout) == (status, bool(status))
