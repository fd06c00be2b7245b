"""How the samples of several files are matched, when programs have written their IDs apart."""

from pathlib import Path

import numpy as np
import pytest

from hpcgen.errors import InputError
from hpcgen.io.genotypes import TEXT, SampleInfo, Samples
from hpcgen.io.joined import CommonSamples


def samples(fids, iids):
    blank = [""] * len(iids)
    columns = (np.array(list(cells), TEXT) for cells in (fids or blank, iids, blank, blank))
    return SampleInfo(Samples(*columns), Path("file"))


@pytest.mark.parametrize(
    "other", [samples("", ["g_c", "f_a", "f_b"]), samples("000", "cab"), samples("cab", "cab")]
)
def test_files_that_have_lost_their_families(other):
    common = CommonSamples([samples("ffg", "abc"), other])
    common.require_all()
    assert common.numbers[1].tolist() == [1, 2, 0]


def test_other_families_are_other_samples():
    with pytest.raises(InputError, match="No sample is in all"):
        CommonSamples([samples("fff", "123"), samples("ggg", "123")])
