"""Sizes and durations are parsed, and nonsense is refused."""

import pytest

from hpcgen.units import parse_duration, parse_size


def test_sizes():
    typed = {"512M": 512, "512": 512, "4G": 4096, "1.5gb": 1536, "2 GiB": 2048, "1024k": 1}
    assert {text: parse_size(text) / 2**20 for text in typed} == typed


def test_durations():
    typed = {"90s": 90, "90": 90, "12h": 43200, "1h30m": 5400, "5min": 300, "0.5s": 0.5}
    typed |= {"11:30:00": 41400, "2-00:00:01": 172801, "10:30": 630}
    assert {text: parse_duration(text) for text in typed} == typed


@pytest.mark.parametrize("parse", [parse_size, parse_duration])
@pytest.mark.parametrize("text", ["", "-1", "lots", "4X", "nan", "1:99"])
def test_nonsense_is_refused(parse, text):
    with pytest.raises(ValueError, match="such as"):
        parse(text)
