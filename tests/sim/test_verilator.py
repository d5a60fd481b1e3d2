import os

import pytest

from sedgen.model.cache import trim_cache
from sedgen.model.errors import SedgenError
from sedgen.sim import verilator


def fake_verilator(folder, version, compiler):
    (folder / "include").mkdir(parents=True)
    (folder / "include" / "verilated.mk").write_text(f"CXX = {compiler}\n")
    program = folder / "verilator"
    program.write_text(
        f'#!/bin/sh\n[ $1 = --version ] && echo "Verilator {version} 2025" || echo "{folder}"\n'
    )
    program.chmod(0o755)


@pytest.mark.parametrize(
    ("version", "compiler", "chosen"),
    [("5.036", "sh", "path"), ("5.006", "sh", "conda"), ("5.052", "no-such-compiler", "conda")],
)
def test_the_verilator_on_path_is_used_only_if_it_can_do_the_job(
    tmp_path, monkeypatch, version, compiler, chosen
):
    fake_verilator(tmp_path / "path", version, compiler)
    fake_verilator(tmp_path / "conda", "5.052", "sh")
    monkeypatch.setenv("PATH", str(tmp_path / "path"), prepend=os.pathsep)
    monkeypatch.setattr(verilator, "conda_bin", lambda: tmp_path / "conda")
    assert verilator.toolchain.__wrapped__().root == tmp_path / chosen


def test_a_failed_install_says_what_to_do(tmp_path, monkeypatch):
    monkeypatch.setenv("SEDGEN_CACHE", str(tmp_path))
    monkeypatch.setenv("SEDGEN_CONDA_CHANNEL", (tmp_path / "empty-channel").as_uri())
    with pytest.raises(SedgenError, match=r"(?s)could not install Verilator.*on PATH"):
        verilator.conda_bin()
    assert not list(tmp_path.rglob(".complete"))


def test_a_cache_that_verilator_cannot_run_from_is_refused_before_any_download(tmp_path, monkeypatch):
    monkeypatch.setenv("SEDGEN_CACHE", str(tmp_path / "my cache"))
    with pytest.raises(SedgenError, match="the path has a space"):
        verilator.conda_bin()


def test_the_cache_drops_the_designs_used_longest_ago(tmp_path):
    for used, name in enumerate("cab"):
        (tmp_path / f"{name}.so").write_bytes(bytes(10))
        os.utime(tmp_path / f"{name}.so", (used, used))
    trim_cache(tmp_path, "*.so", 25)
    assert sorted(path.stem for path in tmp_path.iterdir()) == ["a", "b"]
