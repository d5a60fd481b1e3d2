import ast
import shutil
import subprocess
import sys
import zipfile

import pytest

from support import ROOT

MAY_IMPORT = {
    "model": set(),
    "rtl": {"model"},
    "hls": {"model"},
    "sim": {"model", "rtl"},
    "gen": {"model", "rtl", "hls", "sim"},
}


def source_files(folder):
    return [path for path in (ROOT / folder).rglob("*") if path.is_file() and "__pycache__" not in path.parts]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    copy = tmp_path_factory.mktemp("source")
    for folder in MAY_IMPORT:
        shutil.copytree(ROOT / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, copy)
    script = "from setuptools import build_meta; build_meta.build_wheel('dist')"
    subprocess.run([sys.executable, "-P", "-c", script], cwd=copy, check=True, capture_output=True)
    return next((copy / "dist").glob("*.whl"))


def test_the_wheel_has_every_file_and_no_top_level_name_but_sedgen(wheel):
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    paths = (path for folder in MAY_IMPORT for path in source_files(folder))
    assert packed == {f"sedgen/{path.relative_to(ROOT).as_posix()}" for path in paths}


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_folders_import_only_those_below_them(folder):
    for path in source_files(folder):
        if path.suffix != ".py":
            continue
        depth = len(path.relative_to(ROOT).parts)
        imports = (
            node for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, ast.ImportFrom)
        )
        names = (node.module or node.names[0].name for node in imports if node.level == depth)
        reached = {name.split(".")[0] for name in names}
        assert reached <= MAY_IMPORT[folder] | {folder}, path
