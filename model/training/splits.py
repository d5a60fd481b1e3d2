"""Which recordings teach, which choose the thresholds, and which class each label means."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ..detection.annotations import fold_key
from ..detection.dataset import Recording, listed
from ..detection.events import label_key
from ..errors import SedgenError
from .recipe import Data


class Classes:
    """The network's outputs, and the data's labels that count as each."""

    def __init__(self, data: Data, recordings: list[Recording]) -> None:
        self.backgrounds = frozenset(map(label_key, data.backgrounds))
        found = {tag for recording in recordings for tag in recording.tags}
        others = self.backgrounds.union(map(label_key, data.ignore), *map(_keys, data.similar.values()))
        members = data.classes or dict.fromkeys(sorted(found - others), ())
        self.names = tuple(members)
        self.sure = [_keys([name, *labels]) for name, labels in members.items()]
        self.similar = [_keys(data.similar.get(name, ())) for name in self.names]
        self._similar_target = data.similar_target
        if not self.names:
            raise SedgenError("the data has no labels to learn")
        for name, labels in zip(self.names, self.sure, strict=True):
            if not labels & found:
                raise SedgenError(f"the data has no '{name}'; its labels are {listed(sorted(found))}")

    def target(self, labels: Iterable[str]) -> np.typing.NDArray[np.float32]:
        """What each output should say of a sound with these labels."""
        labels = set(labels)
        pairs = zip(self.sure, self.similar, strict=True)
        values = [1 if labels & sure else self._similar_target * bool(labels & like) for sure, like in pairs]
        return np.array(values, np.float32)

    def among(self, recordings: Iterable[Recording]) -> set[str]:
        """The classes that these recordings have sure examples of."""
        tags = {tag for recording in recordings for tag in recording.tags}
        return {name for name, labels in zip(self.names, self.sure, strict=True) if labels & tags}

    def is_doubtful(self, recording: Recording) -> bool:
        return any(recording.tags & like for like in self.similar)


@dataclass(frozen=True)
class Split:
    """What one network learns from, and what judges it. Held-out `similar` recordings do neither."""

    training: list[Recording]
    validation: list[Recording]


@dataclass(frozen=True)
class Partition:
    """The usable recordings, in one split, or in one for each fold of a cross-validation."""

    classes: Classes
    labelled: list[Recording]
    unlabelled: list[Recording]
    splits: list[Split]


def split_data(recordings: list[Recording], data: Data, seed: int) -> Partition:
    """Split by the given folds, or else by chance. A group goes whole to the strictest side it touches."""

    def group_of(recording: Recording) -> str:
        found = data.group_pattern and data.group_pattern.search(recording.path.name)
        return found[found.re.groups and 1] if found else recording.group or str(recording.path)

    def groups_in(folds: Iterable[int | str]) -> set[str]:
        keys = set(map(fold_key, folds))
        return {group_of(recording) for recording in recordings if recording.fold in keys}

    test, ignored, unknown = groups_in(data.test_folds), _keys(data.ignore), _keys(data.unlabelled)
    usable = [
        recording
        for recording in recordings
        if group_of(recording) not in test
        and not recording.tags & ignored
        and not any(text.casefold() in recording.licence.casefold() for text in data.skip_licences)
    ]
    labelled = [recording for recording in usable if not recording.tags & unknown]
    classes = Classes(data, labelled)

    def groups_by_label(among: Iterable[Recording]) -> dict[str, set[str]]:
        groups = defaultdict(set)
        for recording in among:
            for label in recording.tags or {""}:
                groups[label].add(group_of(recording))
        return groups

    if data.cross_validation:
        folds = sorted({recording.fold for recording in labelled} - {""})
        given = [groups_in([fold]) for fold in folds] if len(folds) == data.cross_validation else []
        held_out = _deal_groups(groups_by_label(labelled), given, data.cross_validation, seed)
    else:
        held = groups_in(data.validation_folds)
        by_label = groups_by_label(r for r in labelled if not r.fold or not held)
        held_out = [held | _draw_groups(by_label, data.validation_share, seed)]
    splits = [
        Split(
            [r for r in labelled if group_of(r) not in held],
            [r for r in labelled if group_of(r) in held and not classes.is_doubtful(r)],
        )
        for held in held_out
    ]
    unlabelled = [recording for recording in usable if recording.tags & unknown]
    return Partition(classes, labelled, unlabelled, _workable(splits, classes))


def _workable(splits: list[Split], classes: Classes) -> list[Split]:
    """The splits with something to validate on. With few speakers, some folds have nothing."""
    everything = set(classes.names)
    unlearned = {name for split in splits for name in everything - classes.among(split.training)}
    unjudged = everything - classes.among(r for split in splits for r in split.validation)
    for side, names in (("training", unlearned), ("validation", unjudged)):
        if names:
            raise SedgenError(
                f"no '{min(names)}' is left for {side}: each class needs recordings of at least two speakers "
                "or sources, on both sides of the split"
            )
    return [split for split in splits if classes.among(split.validation)]


def _deal_groups(
    by_label: dict[str, set[str]], given: list[set[str]], folds: int, seed: int
) -> list[set[str]]:
    """Each group in one fold: the last that it is given in, or else the one with the fewest of its label."""
    rng = np.random.default_rng(seed)
    fold_of = {group: fold for fold, groups in enumerate(given) for group in groups}
    for groups in _rarest_first(by_label):
        counts = np.bincount(np.array([fold_of[g] for g in groups & fold_of.keys()], int), minlength=folds)
        for group in rng.permutation(sorted(groups - fold_of.keys())).tolist():
            fold_of[group] = int(counts.argmin())
            counts[fold_of[group]] += 1
    return [{group for group, at in fold_of.items() if at == fold} for fold in range(folds)]


def _draw_groups(by_label: dict[str, set[str]], share: float, seed: int) -> set[str]:
    """About `share` of each label's groups, rarest label first, and never the last of any label."""
    rng = np.random.default_rng(seed)
    drawn: set[str] = set()
    for groups in _rarest_first(by_label):
        order = sorted(groups)
        for at in rng.permutation(len(order)):
            if len(groups & drawn) >= max(1, round(share * len(groups))):
                break
            more = drawn | {order[at]}
            if not any(others <= more for others in by_label.values() if order[at] in others):
                drawn = more
    return drawn


def _rarest_first(by_label: dict[str, set[str]]) -> list[set[str]]:
    return [by_label[label] for label in sorted(by_label, key=lambda label: (len(by_label[label]), label))]


def _keys(labels: Iterable[str]) -> frozenset[str]:
    return frozenset(map(label_key, labels))
