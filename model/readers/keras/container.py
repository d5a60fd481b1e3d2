"""The three Keras containers: HDF5, and the zip archives of Keras 2 and of Keras 3."""

import io
import json
import re
import zipfile
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import h5py
import numpy as np
from numpy.typing import NDArray

from ...errors import SedgenError
from ..limits import MAX_CONFIG_BYTES, check_size

Config = dict[str, Any]
Arrays = dict[str, NDArray[Any]]

_NORM_WEIGHTS = ("gamma", "beta", "moving_mean", "moving_variance")


@dataclass
class LayerWeights:
    """A layer's arrays, in the order in which Keras creates them."""

    own: list[NDArray[np.float32]] = field(default_factory=list)
    batch_norm: list[NDArray[np.float32]] = field(default_factory=list)
    pruning_masks: list[NDArray[np.float32]] = field(default_factory=list)


class Store(Protocol):
    """The weights of a model or of a layer."""

    def layers(self, entries: list[Config]) -> dict[str, "Store"]:
        """The stores of a model's layers, by name."""

    def wrapped(self) -> "Store":
        """The store of the layer inside a wrapper."""

    def weights(self, class_name: str) -> LayerWeights: ...


def class_name(entry: Config) -> str:
    """A serialised object's class, without the package that it was registered under."""
    return str(entry["class_name"]).rpartition(">")[2]


def layer_name(entry: Config) -> str:
    return str(entry.get("name") or entry["config"]["name"])


def is_operation(entry: Config) -> bool:
    """Keras 3 lists arithmetic on tensors, such as `a + b`, among the layers."""
    return ".ops." in (entry.get("module") or "")


@dataclass(frozen=True)
class SavedModel:
    config: Config
    store: Store
    keras_3: bool


def _is_keras_3(version: object) -> bool:
    return (version.decode() if isinstance(version, bytes) else str(version)).startswith("3")


def open_archive(path: Path) -> SavedModel:
    with zipfile.ZipFile(path) as archive:
        check_size(f"unpacked, {path}", sum(member.file_size for member in archive.infolist()))
        for name in ("config.json", "metadata.json", "model.weights.h5"):
            if name not in archive.namelist():
                raise SedgenError(f"{path} is a zip archive with no {name}, so not a whole Keras model")
        text = sum(archive.getinfo(name).file_size for name in ("config.json", "metadata.json"))
        check_size(f"the configuration in {path}", text, MAX_CONFIG_BYTES)
        config, metadata = json.loads(archive.read("config.json")), json.loads(archive.read("metadata.json"))
        with h5py.File(io.BytesIO(archive.read("model.weights.h5"))) as file:
            arrays = _read_arrays(file, path)
    # Keras 2 wrote backslashes on Windows, and until 2.14 had another name for the list of layers.
    tidy = {
        name.replace("\\", "/").replace("_layer_checkpoint_dependencies", "layers"): array
        for name, array in arrays.items()
    }
    return SavedModel(config, _ArchiveStore(tidy), _is_keras_3(metadata.get("keras_version")))


def open_hdf5(path: Path) -> SavedModel:
    with h5py.File(path, locking=False) as file:
        if "model_config" not in file.attrs:
            raise SedgenError(
                f"{path} holds no Keras model. If it has weights alone, save it again with model.save()"
            )
        config = json.loads(file.attrs["model_config"])
        arrays = _read_arrays(file, path)
        layers = {}
        for name in _names(file["model_weights"], "layer_names"):
            weights = _names(file["model_weights"][name], "weight_names")
            layers[name] = {weight: arrays[f"model_weights/{name}/{weight}"] for weight in weights}
        return SavedModel(config, _NamedStore({}, layers), _is_keras_3(file.attrs.get("keras_version")))


def _names(group: h5py.Group, attribute: str) -> list[str]:
    """A list of names, which Keras splits over numbered attributes when it is long."""
    parts = [key for key in group.attrs if re.fullmatch(rf"{attribute}\d*", key)]
    names = [name for key in sorted(parts, key=lambda key: (len(key), key)) for name in group.attrs[key]]
    return [name.decode() if isinstance(name, bytes) else str(name) for name in names]


def _read_arrays(file: h5py.File, path: Path) -> Arrays:
    links: dict[str, object] = {}
    file.visititems_links(links.__setitem__)
    datasets: dict[str, h5py.Dataset] = {}
    for name, link in links.items():
        item = file[name] if isinstance(link, h5py.HardLink) else None
        if item is None or (isinstance(item, h5py.Dataset) and (item.external or item.is_virtual)):
            raise SedgenError(f"{path} keeps '{name}' in another place, which Keras never does")
        if isinstance(item, h5py.Dataset) and not name.startswith("optimizer"):
            datasets[name] = item
    check_size(f"unpacked, {path}", sum(dataset.nbytes for dataset in datasets.values()))
    return {name: np.asarray(dataset[()]) for name, dataset in datasets.items()}


def _floats(arrays: list[NDArray[Any]]) -> list[NDArray[np.float32]]:
    """Scalars are training state, such as step counts."""
    return [array.astype(np.float32) for array in arrays if array.ndim]


@dataclass
class _ArchiveStore:
    """An archive files a layer under its class, counted in order, whatever the layer is called."""

    arrays: Arrays

    def layers(self, entries: list[Config]) -> dict[str, Store]:
        by_folder: dict[str, Arrays] = {}
        for path, array in self._inside("layers").items():
            folder, _, rest = path.partition("/")
            by_folder.setdefault(folder, {})[rest] = array
        seen: Counter[str] = Counter()
        stores: dict[str, Store] = {}
        for entry in entries:
            words = re.sub("(.)([A-Z][a-z]+)", r"\1_\2", class_name(entry))
            kind = re.sub("([a-z])([A-Z])", r"\1_\2", words).lower()
            folder = f"{kind}_{seen[kind]}" if seen[kind] else kind
            stores[layer_name(entry)] = _ArchiveStore(by_folder.get(folder, {}))
            seen[kind] += not is_operation(entry)
        return stores

    def wrapped(self) -> Store:
        return _ArchiveStore(self._inside("layer"))

    def weights(self, class_name: str) -> LayerWeights:
        def numbered(folder: str) -> list[NDArray[np.float32]]:
            arrays = self._inside(folder)
            return _floats([arrays[key] for key in sorted(filter(str.isdigit, arrays), key=int)])

        return LayerWeights(
            numbered("vars"), numbered("batchnorm/vars"), numbered("pruning_mask_holder/vars")
        )

    def _inside(self, folder: str) -> Arrays:
        prefix = folder + "/"
        return {path.removeprefix(prefix): a for path, a in self.arrays.items() if path.startswith(prefix)}


@dataclass
class _NamedStore:
    """HDF5 files weights by name: in a group for each outer layer, and by path within a nested model."""

    arrays: Arrays
    groups: dict[str, Arrays] | None = None

    def layers(self, entries: list[Config]) -> dict[str, Store]:
        def of(name: str) -> Arrays:
            if self.groups is not None:
                return self.groups.get(name, {})
            return {path: array for path, array in self.arrays.items() if f"/{name}/" in f"/{path}"}

        return {layer_name(entry): _NamedStore(of(layer_name(entry))) for entry in entries}

    def wrapped(self) -> Store:
        return self

    def weights(self, class_name: str) -> LayerWeights:
        own, norm, masks = [], {}, []
        for path, array in self.arrays.items():
            role = path.rpartition("/")[2].partition(":")[0]
            if role.endswith("_pruning_mask"):
                masks.append(array)
            elif role in _NORM_WEIGHTS and class_name.endswith("Batchnorm"):
                norm[role] = array
            else:
                own.append(array)
        in_order = [norm[role] for role in _NORM_WEIGHTS if role in norm]
        return LayerWeights(_floats(own), _floats(in_order), _floats(masks))
