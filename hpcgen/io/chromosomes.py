"""What chromosome names mean."""

import numpy as np

_HUMAN_AUTOSOMES = 22


def plain_name(name: str) -> str:
    """Upper case, with no `chr` and no leading zeros."""
    name = name.upper().removeprefix("CHR")
    return str(int(name)) if name.isdecimal() and len(name) < 10 else name


def is_sex_chromosome(names: np.ndarray) -> np.ndarray:
    """X and Y; also 23 and 24, unless a number above 26 shows that the species is not human."""
    changes = np.flatnonzero(np.append(True, names[1:] != names[:-1]))
    plain = [plain_name(name) for name in names[changes].tolist()]
    sex = {"X", "Y"}
    if not any(name.isdecimal() and float(name) > _HUMAN_AUTOSOMES + 4 for name in plain):
        sex |= {str(_HUMAN_AUTOSOMES + 1), str(_HUMAN_AUTOSOMES + 2)}
    return np.repeat([name in sex for name in plain], np.diff(changes, append=len(names)))
