"""One look for every HTML report: self-contained pages, with all text escaped and plots inline."""

import io
from typing import TYPE_CHECKING

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Okabe and Ito's colours, which stay apart under colour blindness.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555")


def number(value: float | None, decimals: int = 0) -> str:
    """A figure with thousands separators, or a dash where it is unknown."""
    return "–" if value is None else f"{value:,.{decimals}f}"


_environment = Environment(
    loader=PackageLoader("sedgen.gen"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_environment.filters["number"] = number


def render_page(template: str, *, title: str, **values: object) -> str:
    """Fill a template of `gen/templates` that extends `base.html`. Write the result as UTF-8."""
    return _environment.get_template(template).render(title=title, **values)


def inline_svg(figure: "Figure") -> Markup:
    """A plot as markup for a page. Draw users' text with `parse_math=False`, or `$` starts a formula."""
    import matplotlib

    text = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "sedgen"}):
        blank = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(text, format="svg", bbox_inches="tight", metadata=blank)
    svg = text.getvalue()
    return Markup(svg[svg.index("<svg") :])
