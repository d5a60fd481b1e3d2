"""A sweep from start to finish."""

import base64
import csv
import json
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields, replace
from pathlib import Path

from ...model.errors import SedgenError
from ...model.outputs import new_folder
from ...model.quantization import narrow
from ...rtl.devices import DEFAULT_DEVICE, device_named
from ..planner import Request
from . import jobs as work
from .grid import Speed, Variant, check_size, speeds, variants
from .page import sweep_page
from .points import Point, Sweep, mark_front
from .subject import Data, Subject, read_subject
from .workers import Figures, Progress, Workers

FORMAT = 1


def sweep(
    model: Path | str,
    folder: Path | str,
    *,
    bits: Sequence[str | int] = (4, 6, 8),
    layer_bits: Mapping[str, Sequence[str | int]] | None = None,
    reuse: Sequence[int] = (),
    cycles: Sequence[int] = (),
    device: str = DEFAULT_DEVICE,
    input_type: str | None = None,
    data: Data | Sequence[Data] = (),
    labels: Data | Sequence[Data] = (),
    folds: Sequence[str | int] = (),
    verify: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress = lambda title, done, total: None,
) -> Sweep:
    """Plan every speed at every width, and write sweep.csv, index.html and the narrowed models.

    A point that fails is a row with its reason. `verify` simulates and synthesises the Pareto front.
    """
    folder, chip = Path(folder), device_named(device)
    narrowings = variants(bits, layer_bits or {})
    workers = Workers(jobs, scheduler, progress)
    subject, origin = read_subject(Path(model), input_type, _several(data), _several(labels), folds)
    # One input is enough to refuse a wrong layer name, and to learn the model's size.
    graph = narrow(subject.calibrate(1), dict.fromkeys(layer_bits or {}, 8), {})
    macs = graph.total_macs
    paces = speeds(reuse, cycles, macs, graph.input.size // graph.input.channels)
    check_size(len(paces) * len(narrowings))

    source: Figures = {"name": "", "score": None}
    if subject.recordings or subject.labels is not None:
        (source,) = workers.map("Scoring the source", work.score_source, [(subject,)])
        if "error" in source:
            raise SedgenError(source["error"])
    models = workers.map("Narrowing", work.narrow_model, [(subject, each) for each in narrowings])

    points, planned, contents = [], [], {}
    for variant, figures in zip(narrowings, models, strict=True):
        if content := figures.pop("model", None):
            contents[variant] = content
        for pace in paces:
            points.append(point := Point(str(variant), pace.reuse, pace.cycles))
            _update(point, "narrowing", figures)
            if content:
                point.command = _command(folder / _model_path(variant, subject), variant, pace, chip.name)
                planned.append((point, (content, Request(chip.name, pace.reuse, pace.cycles))))
    predictions = workers.map("Planning", work.predict_point, [call for _, call in planned])
    for (point, _), figures in zip(planned, predictions, strict=True):
        _update(point, "planning", figures)
    mark_front(points)
    if verify:
        front = [(point, (*call, subject)) for point, call in planned if point.pareto]
        checks = workers.map("Verifying", work.verify_point, [call for _, call in front])
        for (point, _), figures in zip(front, checks, strict=True):
            _update(point, "verifying", figures)

    name, score = source["name"], source["score"]
    result = Sweep(folder, str(model), chip, origin, name, score, points, workers.computed, workers.reused)
    with new_folder(folder, "sweep", last="sweep.json") as results:
        for variant, content in contents.items():
            _save_model(content, subject, results / _model_path(variant, subject))
        _write(result, results)
    return result


def _several(items: Data | Sequence[Data]) -> Sequence[Data]:
    return items if isinstance(items, Sequence) and not isinstance(items, str) else [items]


def _update(point: Point, stage: str, figures: Figures) -> None:
    if "error" in figures:
        point.error = f"{stage}: {' '.join(figures['error'].split())}"
    else:
        vars(point).update(figures)


def _model_path(variant: Variant, subject: Subject) -> Path:
    return Path("models", variant.stem if subject.settings else f"{variant.stem}.sedgen")


def _save_model(content: str, subject: Subject, path: Path) -> None:
    """A detector stays a detector, with its front end and thresholds."""
    file = path / "model.sedgen" if subject.settings else path
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(base64.b64decode(content))
    if subject.settings:
        replace(subject.settings, model=file.name, input_type="").save(path)


def _command(model: Path, variant: Variant, pace: Speed, device: str) -> str:
    output = Path("build", f"{variant.stem}{pace.option[0][1:]}-{pace.option[1]}")
    path = f"./{model}" if str(model).startswith("-") else str(model)
    return shlex.join(["sedgen", "build", path, "-o", str(output), "--device", device, *pace.option])


def _write(result: Sweep, results: Path) -> None:
    with (results / "sweep.csv").open("w", newline="", encoding="utf-8", errors="replace") as file:
        table = csv.DictWriter(file, [field.name for field in fields(Point)])
        table.writeheader()
        for point in result.points:
            table.writerow({key: _cell(value) for key, value in asdict(point).items()})
    (results / "index.html").write_text(sweep_page(result), "utf-8", "replace")
    summary = {name: getattr(result, name) for name in ("model", "data", "score_name", "source_score")}
    points = [asdict(point) for point in result.points]
    summary = {"format": FORMAT, "device": result.device.name, **summary, "points": points}
    (results / "sweep.json").write_text(json.dumps(summary, indent=1) + "\n")


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    return round(value, 6) if isinstance(value, float) else value
