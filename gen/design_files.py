"""What lets a design folder stand alone: a page on its ports, and a FuseSoC core file."""

from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from ..sim.design import read_design

# Only numbers and checked identifiers reach these templates, so nothing needs escaping.
_environment = Environment(
    loader=PackageLoader("sedgen.gen", "templates/design"),
    undefined=StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)


def render_file(template: str, **values: object) -> str:
    return _environment.get_template(f"{template}.j2").render(values)


def write_design_files(folder: Path, vhdl_top: str | None = None) -> None:
    """Describe the design in `folder`. `vhdl_top` is the entity of its VHDL edition, if it has one."""
    design = read_design(folder)
    for name, template in (("core.md", "core.md"), (f"{design.module}.core", "fusesoc.core")):
        (folder / name).write_text(render_file(template, design=design, vhdl_top=vhdl_top), encoding="utf-8")
