import re
from collections import Counter

import vicinal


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
