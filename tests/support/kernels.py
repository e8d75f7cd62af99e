import re
from collections import Counter
from pathlib import Path

import vicinal

ONEDNN = Path(vicinal.__file__).parent / "lib" / "vicinal" / "onednn.so"


def kernels_of(model, inputs, device):
    """How often each runs once the model is planned, without their shapes."""
    model(inputs)
    with vicinal.profile(device=device.type) as found:
        model(inputs)
    kernels = Counter()
    for row in found.ops:
        if row["kind"] == "op":
            kernels[re.sub(r" \[.*", "", row["name"])] += row["calls"]
    return kernels


def assert_passes_messages(model, inputs, device, op):
    """A GNN of two layers runs `op` for each, and nothing else that goes over its edges."""
    names = [name.split(" + ")[0] for name in kernels_of(model, inputs, device).elements()]
    assert names.count(op) == 2
    assert set(names) <= {op, "matmul", "elementwise", "sum", "copy", "gather"}
