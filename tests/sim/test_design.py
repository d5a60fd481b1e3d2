import pytest
from toy_core import toy_design

from sedgen.model.errors import SedgenError
from sedgen.sim.design import read_design


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"format": 2}, "has format 2; this sedgen reads 1"),
        ({"module": "toy; stat"}, "no Verilog name"),
        ({"device": "z80"}, "unknown device"),
        ({"cycles": {"latency": 9}}, "'interval' is missing"),
        ({"streams": [3]}, "'layer' is missing"),
        ({"input": {"shape": [8], "lanes": 3, "bits": 8, "signed": True}}, "3 lanes do not divide"),
        ({"input": {"shape": [8], "lanes": 0, "bits": 8, "signed": True}}, "'lanes' is 0"),
        ({"input": {"shape": [9], "lanes": 1, "bits": 8, "signed": True}}, "does not match design.json"),
    ],
)
def test_a_damaged_description_is_refused(tmp_path, fields, message):
    with pytest.raises(SedgenError, match=message):
        _ = read_design(toy_design(tmp_path, **fields)).graph


@pytest.mark.parametrize("text", [b"", b'{"format": 1', b"[]", b"\xff\xfe\xfd"])
def test_a_file_that_is_no_description_is_refused(tmp_path, text):
    (tmp_path / "design.json").write_bytes(text)
    with pytest.raises(SedgenError, match="is damaged"):
        read_design(tmp_path)


def test_missing_files_are_named(tmp_path):
    with pytest.raises(SedgenError, match=r"holds no design\.json"):
        read_design(tmp_path)
    (toy_design(tmp_path) / "core.v").unlink()
    with pytest.raises(SedgenError, match=r"has no core\.v"):
        _ = read_design(tmp_path).verilog
