"""Oxford's .sample file, which names the samples of a BGEN file in their order.

Its first line names the columns, and its second gives their types: 0 for an ID, D and C for
covariates, and P and B for traits.
"""

from pathlib import Path

import numpy as np

from hpcgen.errors import InputError
from hpcgen.io import genotypes, limits, text
from hpcgen.io.genotypes import TEXT, SampleInfo, Samples

_TYPES = frozenset("0DCPB")
_TRAIT_TYPES = ("P", "B")
_SECOND_IDS = ("ID_2", "ID2", "IID")
_NO_IDS = frozenset({"0", "NA", "-9", "."})
_SEXES = {"1": "1", "M": "1", "MALE": "1", "2": "2", "F": "2", "FEMALE": "2"}


def read_samples(path: Path) -> SampleInfo:
    """Return the samples of a .sample file, with their sexes and the first of its traits."""
    lines = text.numbered_lines(text.line_batches(path, limits=limits.SAMPLES))
    _, first_line = next(lines, (0, ""))
    separator = next((mark for mark in "\t;," if mark in first_line), None)
    header = [name.upper() for name in _cells(first_line.strip(), separator)]

    # Keep only the columns that are used, since there may be thousands of traits.
    types: list[str] = []
    used = _used_columns(header, types)
    rows: list[list[str]] = []
    numbers = []
    for number, line in lines:
        cells = _cells(line, separator)
        if len(cells) != len(header) and separator == "\t":  # some lines may have spaces
            cells = _cells(line, None)
        if len(cells) != len(header):
            raise InputError(
                f"{path}, line {number} has {len(cells)} fields where the header has "
                f"{len(header)}. Correct the line, with NA for a missing value."
            )
        if not rows and not types and cells[0] == "0" and _TYPES.issuperset(map(str.upper, cells)):
            types = [cell.upper() for cell in cells]
            used = _used_columns(header, types)
        else:
            rows.append(["" if column is None else cells[column] for column in used])
            numbers.append(number)
    genotypes.check_size(path, 1, len(rows))

    first_ids, second_ids, sexes, traits = zip(*rows, strict=True)
    blank = [""] * len(rows)
    if not any(second_ids) or (len(rows) > 1 and _NO_IDS.issuperset(second_ids)):
        fids, iids = blank, list(first_ids)
    else:  # PLINK 2 writes a first ID of 0 where it knows no families
        fids, iids = blank if _NO_IDS.issuperset(first_ids) else list(first_ids), list(second_ids)
    sex_codes = [_SEXES.get(sex.upper(), "0") for sex in sexes]
    samples = Samples(*(np.array(column, TEXT) for column in (fids, iids, sex_codes, traits)))
    return SampleInfo(samples, path, np.array(numbers))


def _cells(line: str, separator: str | None) -> list[str]:
    """Return a line's cells, or with no separator its words, without R's quotes."""
    return [cell.strip('" ') for cell in line.split(separator)]


def _used_columns(header: list[str], types: list[str]) -> list[int | None]:
    """Return the columns of the first ID, the second ID, the sex and the trait, or Nones."""
    second_id = 1 if len(header) > 1 and header[1] in _SECOND_IDS else None
    if types[1:3] == ["0", "0"]:  # two IDs by any name, and the share of missing calls
        second_id = 1
    sex = header.index("SEX") if "SEX" in header else None
    traits = (i for i, kind in enumerate(types) if kind in _TRAIT_TYPES and i != sex)
    return [0, second_id, sex, next(traits, None)]
