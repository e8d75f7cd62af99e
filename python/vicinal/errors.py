"""What Vicinal raises, beside TypeError, FileNotFoundError and MemoryError."""

import re
from typing import NoReturn


class VicinalError(RuntimeError):
    """The work failed: a GPU is missing, say, or the loss stopped being finite."""


class InputError(ValueError):
    """A file, an array or an option is at fault."""


class NodeIdError(InputError, IndexError):
    """An edge names a node that is not there."""


KINDS = {"range": NodeIdError, "input": InputError, "memory": MemoryError, "other": VicinalError}


def raise_native(kind: str, message: str) -> NoReturn:
    """The engine names options as the command does: --weight-decay is weight_decay here."""
    spelt = re.sub(r"(?<!\S)--([a-z][a-z-]*)", lambda flag: flag[1].replace("-", "_"), message)
    raise KINDS[kind](spelt)
