"""S-parameters, and their files."""

from dataclasses import dataclass

import numpy as np

from vicinal import _native
from vicinal.errors import InputError
from vicinal.fdtd._grid import Array

GHZ_MICROMETRES = 299_792.458


@dataclass(frozen=True)
class Scattering:
    """`s["out", "in"]` is what leaves by one port when another is excited, over the wavelengths.

    Its square is a ratio of powers, and its phase is for fields that vary as exp(-i omega t).
    """

    ports: tuple[str, ...]
    excited: tuple[str, ...]
    wavelengths: Array
    matrix: Array
    """[wavelength, port, excited port]"""

    def __getitem__(self, names: tuple[str, str]) -> Array:
        for name, known in zip(names, (self.ports, self.excited), strict=True):
            if name not in known:
                kind = "an excited port" if name in self.ports else "a port"
                raise KeyError(f"{name!r} is not {kind}; choose from {', '.join(known)}")
        return self.matrix[:, self.ports.index(names[0]), self.excited.index(names[1])]

    def touchstone(self) -> str:
        """The text of a version 1 file. That format's fields vary as exp(+j omega t)."""
        if self.excited != self.ports:
            raise InputError("a Touchstone file holds the whole matrix; excite every port")
        lines = [f"! Port[{number}] = {name}" for number, name in enumerate(self.ports, 1)]
        lines.append("# GHz S RI R 50")
        for row in np.unique(self.wavelengths, return_index=True)[1][::-1]:
            matrix = self.matrix[row].conj()
            # Two ports go on one line, by columns. More go by rows, with four values to a line.
            start = f"{GHZ_MICROMETRES / self.wavelengths[row]:.12g}"
            for values in [matrix.T.ravel()] if len(matrix) == 2 else matrix:
                for first in range(0, len(values), 4):
                    cells = (f"{x.real:.7g} {x.imag:.7g}" for x in values[first : first + 4])
                    lines.append(" ".join([start, *cells]))
                    start = ""
        return "\n".join(lines) + "\n"

    def plot(self) -> str:
        """An SVG picture of the powers in dB, with a chart for each excited port."""
        order = np.argsort(self.wavelengths)

        def decibels(port: str, source: str) -> list[float]:
            return list(
                20 * np.log10(np.maximum(np.abs(self[port, source][order]), 1e-5)).astype(float)
            )

        charts = [
            (f"dB from {source}", [(port, decibels(port, source)) for port in self.ports])
            for source in self.excited
        ]
        return _native.draw_spectra(self.wavelengths[order].tolist(), charts)

    def files(self) -> dict[str, str]:
        columns = {f"{a}.{b}": self[a, b] for a in self.ports for b in self.excited}
        files = {"s.csv": table_of(self.wavelengths, columns), "s.svg": self.plot()}
        if self.excited == self.ports:
            files[f"s.s{len(self.ports)}p"] = self.touchstone()
        return files


def table_of(wavelengths: Array, columns: dict[str, Array]) -> str:
    """CSV, with two columns for each complex one."""
    lines = [",".join(["wavelength,frequency", *(f"{name}_real,{name}_imag" for name in columns)])]
    for wavelength, *values in zip(wavelengths, *columns.values(), strict=True):
        cells = (f"{x.real:.7g},{x.imag:.7g}" for x in values)
        lines.append(",".join([f"{wavelength:.9g},{1 / wavelength:.9g}", *cells]))
    return "\n".join(lines) + "\n"
