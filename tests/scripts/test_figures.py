import subprocess
import sys

from support.scripts import ROOT

PAGE = """# Speed
## Sums
```sh
echo $((6 * 7))
```
### Broken
```sh
false
echo $((8 * 8))
```
## Data
```sh
ls "$DATA"
```
"""


def figures(folder, *words):
    (folder / "page.md").write_text(PAGE)
    command = [
        sys.executable,
        ROOT / "bench" / "figures.py",
        "--page",
        "page.md",
        "--out",
        "out.md",
    ]
    return subprocess.run([*command, *words], cwd=folder, capture_output=True, text=True)


def test_a_block_that_fails_or_is_skipped_is_reported_and_the_rest_run(tmp_path):
    done = figures(tmp_path)
    assert (done.returncode, (tmp_path / "out.md").read_text()) == (1, done.stdout)
    assert "\n42\n" in done.stdout
    assert "64" not in done.stdout
    assert "Failed with status 1" in done.stdout
    assert "Skipped: give --data" in done.stdout


def test_sections_can_be_chosen(tmp_path):
    (tmp_path / "my data" / "cora").mkdir(parents=True)
    done = figures(tmp_path, "Data", "--data", "my data")
    assert (done.returncode, "\ncora\n" in done.stdout, "42" in done.stdout) == (0, True, False)
    assert "choose from: Sums, Data" in figures(tmp_path, "Sum").stderr
