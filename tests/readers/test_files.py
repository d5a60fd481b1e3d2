"""Files that are not whole models, and options that do not fit them."""

import json
import zipfile

import h5py
import numpy as np
import pytest

from sedgen.model.errors import LayerError, SedgenError
from sedgen.model.golden import predict
from sedgen.model.readers import limits, read_model
from sedgen.model.real.entry import parse_input_type
from support import shared

FILES = [
    "cases/reference/model.keras",
    "cases/inline-activation/model.h5",
    "models/hello_world/hello_world_int8.tflite",
    "models/finn_tfc/TFC_2W2A.onnx",
]


def rewritten(name, path, edit):
    """A copy of a .keras file after `edit` has changed its members."""
    with zipfile.ZipFile(shared(f"cases/{name}/model.keras")) as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    edit(members)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for member, data in members.items():
            archive.writestr(member, data)
    return path


def with_option(layer, **options):
    def edit(members):
        model = json.loads(members["config.json"])
        next(x for x in model["config"]["layers"] if x["name"] == layer)["config"].update(options)
        members["config.json"] = json.dumps(model)

    return edit


@pytest.mark.parametrize("share", [0.002, 0.1, 0.5, 0.97])
@pytest.mark.parametrize("name", FILES)
def test_truncated(name, share, tmp_path):
    data = shared(name).read_bytes()
    (tmp_path / "cut").write_bytes(data[: int(len(data) * share)])
    with pytest.raises(SedgenError, match=r"cut is (cut short|not a)"):
        read_model(tmp_path / "cut")


@pytest.mark.parametrize("name", FILES)
def test_the_name_does_not_matter(name, tmp_path):
    (tmp_path / "My Model.KERAS").write_bytes(shared(name).read_bytes())
    assert read_model(tmp_path / "My Model.KERAS").output == read_model(shared(name)).output


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "is empty"),
        (b"\x93NUMPY", "is not a Keras"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
)
def test_foreign(data, message, tmp_path):
    (tmp_path / "model.h5").write_bytes(data)
    with pytest.raises(SedgenError, match=message):
        read_model(tmp_path / "model.h5")


def test_missing_folder_other_archive_and_bare_weights(tmp_path):
    np.savez(tmp_path / "arrays.npz", a=[1])
    h5py.File(tmp_path / "weights.h5", "w").close()
    messages = {
        "none": "does not exist",
        ".": "is a folder",
        "arrays.npz": "no config.json",
        "weights.h5": "alone",
    }
    for name, message in messages.items():
        with pytest.raises(SedgenError, match=message):
            read_model(tmp_path / name)


def test_what_unpacks_too_far_is_refused_unread(tmp_path):
    padded = rewritten("leaky", tmp_path / "a", lambda m: m.update({"config.json": " " * (33 << 20)}))
    with pytest.raises(SedgenError, match="the limit is 32 MiB"):
        read_model(padded)
    with h5py.File(tmp_path / "b", "w") as file:
        file.attrs["model_config"] = "{}"
        file.create_dataset("model_weights/huge", (limits.MAX_BYTES, 64), "f4", chunks=True)
    with pytest.raises(SedgenError, match="the limit is 512 MiB"):
        read_model(tmp_path / "b")


def test_weights_in_another_file_are_not_followed(tmp_path):
    with h5py.File(tmp_path / "model.h5", "w") as file:
        file.attrs["model_config"] = "{}"
        file["model_weights"] = h5py.ExternalLink("other.h5", "/")
    with pytest.raises(SedgenError, match="in another place"):
        read_model(tmp_path / "model.h5")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"twist": 3}, "does not know its option twist=3"),
        ({"filters": 99}, "configuration says 99"),
        ({"use_bias": False}, "more weights"),
        ({"kernel_size": None}, "not that of a QConv2D"),
    ],
)
def test_a_configuration_that_cannot_be_right(options, message, tmp_path):
    with pytest.raises(LayerError, match=f"'q_conv2d_7': .*{message}"):
        read_model(rewritten("leaky", tmp_path / "model.keras", with_option("q_conv2d_7", **options)))


def test_weights_as_keras_2_13_filed_them_on_windows(tmp_path):
    def edit(members):
        (tmp_path / "weights").write_bytes(members["model.weights.h5"])
        with h5py.File(tmp_path / "weights", "r+") as file:
            for layer in list(file["layers"]):
                file.move(f"layers/{layer}", f"_layer_checkpoint_dependencies\\{layer}")
        members["model.weights.h5"] = (tmp_path / "weights").read_bytes()

    graph, case = read_model(rewritten("scene", tmp_path / "model.keras", edit)), shared("cases/scene")
    np.testing.assert_array_equal(predict(graph, np.load(case / "input.npy")), np.load(case / "expected.npy"))


def test_input_type_is_needed_only_where_the_model_has_none():
    with pytest.raises(SedgenError, match="--input-type 'fixed<8,4>'"):
        read_model(shared("cases/thesis-listing/model.h5"))
    with pytest.raises(SedgenError, match="an input type of its own"):
        read_model(shared(FILES[2]), "fixed<8,4>")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("fixed<8,4>", (-128, 127, 1 / 16)),
        (" AP_UFIXED< 8, 0 > ", (0, 255, 1 / 256)),
        ("fixed<4,-2>", (-8, 7, 1 / 64)),
        ("uint8", (0, 255, 1)),
        ("int<12>", (-2048, 2047, 1)),
    ],
)
def test_input_types(text, expected):
    x = parse_input_type(text)
    assert (x.low, x.high, *x.scale) == expected


@pytest.mark.parametrize(
    "text", ["", "float32", "fixed<8>", "fixed<0,0>", "fixed<64,4>", "fixed<8,4,AP_TRN>"]
)
def test_bad_input_types(text):
    with pytest.raises(SedgenError, match="input type"):
        parse_input_type(text)


def test_bad_inputs():
    graph = read_model(shared("cases/inline-activation/model.h5"))
    with pytest.raises(SedgenError, match=r"shape \(2, 9\), but the model takes \(batch, 10\)"):
        predict(graph, np.zeros((2, 9)))
    with pytest.raises(SedgenError, match="NaN"):
        predict(graph, np.full((2, 10), np.nan))
    np.testing.assert_array_equal(predict(graph, np.full(10, 1e300)), predict(graph, np.full(10, 8)))
