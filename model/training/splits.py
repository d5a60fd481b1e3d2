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

    def is_doubtful(self, recording: Recording) -> bool:
        return any(recording.tags & like for like in self.similar)


@dataclass(frozen=True)
class Split:
    """`doubtful` are the `similar` recordings of the validation groups, which may not judge."""

    classes: Classes
    training: list[Recording]
    validation: list[Recording]
    doubtful: list[Recording]


def split_data(recordings: list[Recording], data: Data, seed: int) -> Split:
    """Split by the given folds, or else by chance. A group goes whole to the strictest side it touches."""

    def group_of(recording: Recording) -> str:
        found = data.group_pattern and data.group_pattern.search(recording.path.name)
        return found[found.re.groups and 1] if found else recording.group or str(recording.path)

    def groups_in(folds: tuple[int | str, ...]) -> set[str]:
        keys = set(map(fold_key, folds))
        return {group_of(recording) for recording in recordings if recording.fold in keys}

    test, held = groups_in(data.test_folds), groups_in(data.validation_folds)
    usable = [
        recording
        for recording in recordings
        if group_of(recording) not in test
        and not recording.tags & _keys(data.ignore)
        and not any(text.casefold() in recording.licence.casefold() for text in data.skip_licences)
    ]
    classes = Classes(data, usable)
    by_label = defaultdict(set)
    for recording in usable:
        if not recording.fold or not held:
            for label in recording.tags or {""}:
                by_label[label].add(group_of(recording))
    held |= _draw_groups(by_label, data.validation_share, seed)
    training = [recording for recording in usable if group_of(recording) not in held]
    validation = [r for r in usable if group_of(r) in held and not classes.is_doubtful(r)]
    for side, part in (("training", training), ("validation", validation)):
        for name, labels in zip(classes.names, classes.sure, strict=True):
            if not any(recording.tags & labels for recording in part):
                raise SedgenError(
                    f"no '{name}' is left for {side}: each class needs recordings of at least two speakers "
                    "or sources, on both sides of the split"
                )
    doubtful = [r for r in usable if group_of(r) in held and classes.is_doubtful(r)]
    return Split(classes, training, validation, doubtful)


def _draw_groups(by_label: dict[str, set[str]], share: float, seed: int) -> set[str]:
    """About `share` of each label's groups, rarest label first, and never the last of any label."""
    rng = np.random.default_rng(seed)
    drawn: set[str] = set()
    for _, groups in sorted(by_label.items(), key=lambda item: (len(item[1]), item[0])):
        order = sorted(groups)
        for at in rng.permutation(len(order)):
            if len(groups & drawn) >= max(1, round(share * len(groups))):
                break
            more = drawn | {order[at]}
            if not any(others <= more for others in by_label.values() if order[at] in others):
                drawn = more
    return drawn


def _keys(labels: Iterable[str]) -> frozenset[str]:
    return frozenset(map(label_key, labels))
