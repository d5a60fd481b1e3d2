"""The templates of the C++ that sedgen adds to hls4ml's."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

TEMPLATES = Path(__file__).with_name("templates")

# Only numbers and identifiers made by sedgen reach these templates, so nothing needs escaping.
_environment = Environment(
    loader=FileSystemLoader(TEMPLATES),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)


def render(template: str, **values: object) -> str:
    return _environment.get_template(f"{template}.j2").render(values)
