"""Print every benchmark figure beside its target. Name topics to run only those."""

import argparse
import subprocess
import sys
from importlib import import_module

from .figure import Figure

# The quick ones come first, and those that place and route last.
TOPICS = "tool", "simulation", "sweep", "hls", "detection", "node", "hardware", "mlperf", "planner"


def _line(figure: Figure) -> tuple[str, bool]:
    missed = figure.at_most is not None and figure.value > figure.at_most
    missed |= figure.at_least is not None and figure.value < figure.at_least
    bounds = ("at most", figure.at_most), ("at least", figure.at_least)
    target = ", ".join(f"{words} {bound:,.10g}" for words, bound in bounds if bound is not None)
    value = f"{figure.value:,.0f}" if figure.value >= 1000 else f"{figure.value:.3g}"
    text = f"{figure.name:<58} {value:>10} {figure.unit:<7} {figure.how:<12} {target}"
    return text.rstrip() + ("  MISSED" if missed else ""), bool(missed)


def _run(topic: str) -> int:
    print(f"\n{topic}", flush=True)
    misses = 0
    try:
        for figure in import_module(f".{topic}", __package__).measure():
            line, missed = _line(figure)
            misses += missed
            print(f"  {line}", flush=True)
    except FileNotFoundError as error:
        print(f"  skipped: {error.filename or error} is absent")
    return int(misses > 0)


def main() -> int:
    parser = argparse.ArgumentParser(prog="make bench TOPICS=", description=__doc__)
    parser.add_argument("topics", nargs="*", metavar="TOPIC", help=", ".join(TOPICS))
    topics = parser.parse_args().topics or TOPICS
    if unknown := set(topics) - set(TOPICS):
        parser.error(f"unknown topic {unknown.pop()}; choose from {', '.join(TOPICS)}")
    if len(topics) == 1:
        return _run(topics[0])
    # A process each, so that no topic inherits another's caches or peak memory.
    return int(max(subprocess.call([sys.executable, "-m", str(__package__), topic]) != 0 for topic in topics))


if __name__ == "__main__":
    sys.exit(main())
