"""Tables and progress bars. Markup is off, so that users' text is printed as it is."""

import sys
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table

from ..model.graph import Graph


def print_table(
    headers: Sequence[str], rows: Iterable[Sequence[object]], *, left: int = 1, footer: Sequence[object] = ()
) -> None:
    """Print rows under headers. The first `left` columns are text; the others align right."""
    table = Table(box=box.SIMPLE, pad_edge=False, show_edge=False, show_footer=bool(footer))
    for n, header in enumerate(headers):
        total = _cell(footer[n]) if footer else ""
        table.add_column(header, total, justify="left" if n < left else "right", overflow="fold")
    for row in rows:
        table.add_row(*map(_cell, row))
    # A pipe has no width to wrap at.
    Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 400).print(
        table
    )


def note_approximations(graph: Graph) -> None:
    for note in graph.approximations:
        print(f"sedgen: note: layer '{note.layer}' is approximated: {note.what}", file=sys.stderr)


def progress() -> Progress:
    """A progress display on standard error, which leaves nothing behind and stays out of pipes."""
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        disable=not sys.stderr.isatty(),
    )


def _cell(value: object) -> str:
    return f"{value:,}" if isinstance(value, int) and not isinstance(value, bool) else str(value)
