import pytest

from sedgen.model.detection.annotations import read_annotations
from sedgen.model.detection.dataset import read_data
from sedgen.model.detection.events import Event
from sedgen.model.errors import SedgenError
from support import shared


def make(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, "utf-8", newline="")
    return folder


def summary(path):
    return {r.path.stem: (set(r.tags), r.events, r.fold) for r in read_data([path])}


AUDIO = {"audio/a.wav": "", "audio/b.wav": ""}


@pytest.mark.parametrize(
    "table",
    [
        "filename\tonset\toffset\tevent_label\na.wav\t0.5\t1.25\tcar_horn\nb.wav\t\t\t\n",
        "a.wav\t0.5\t1.25\tCar horn\nb.wav\n",
        "audio/a.wav\tstreet\t0.5\t1.25\tcar horn\tmixture\naudio/b.wav\tstreet\n",
        "\ufeffMy labels, 2nd try\r\n\r\n"
        "Label;File Name;Start (s);End (s)\r\nCAR HORN;A.WAV;0,5;1,25\r\n;;;\r\n;b;;\r\n",
        "audio\\a.wav;0,5;1,25;car horn\naudio\\b.wav\n",
        "a.wav 0.5 1.25 car horn\nb.wav\n",
        '# made by hand\n"a.wav", 0:00.5, 0:01.25, "car-horn"\n"b.wav"\n',
    ],
)
def test_event_lists_however_they_are_saved(tmp_path, table):
    make(tmp_path, AUDIO | {"labels.csv": table, "LICENSE.txt": "Use freely."})
    assert summary(tmp_path) == {
        "a": ({"car_horn"}, (Event(0.5, 1.25, "car_horn"),), ""),
        "b": (set(), (), ""),
    }


@pytest.mark.parametrize(
    "table",
    [
        'file,label,fold\naudio/a.wav,"dog,cat",1\naudio/b.wav,cat,2\n',
        "filename;fold;target;category\na.wav;1.0;0;Dog\na.wav;1;1;Cat\nb.wav;fold2;1;Cat\n",
        "slice_file_name\tstart\tend\tfold\tclass\n"
        "a.wav\t50\t54\t1\tdog, cat\nb.wav\t0\t4\t2\tcat\na.wav\t50\t54\t1\tdog\n",
    ],
)
def test_clip_tables(tmp_path, table):
    make(tmp_path, AUDIO | {"meta/clips.csv": table})
    assert summary(tmp_path) == {"a": ({"dog", "cat"}, None, "1"), "b": ({"cat"}, None, "2")}
    assert [recording.path.name for recording in read_data([tmp_path], folds=[2])] == ["b.wav"]


def test_label_tracks(tmp_path):
    make(tmp_path, AUDIO | {"audio/a.txt": "1.0\t2.0\tdog\n\\\t100.0\t900.0\n3\t4\t7\n", "audio/b.txt": ""})
    events = (Event(1, 2, "dog"), Event(3, 4, "7"))
    assert summary(tmp_path) == {"a": ({"dog", "7"}, events, ""), "b": (set(), (), "")}
    assert (
        summary(tmp_path / "audio/a.txt")
        == summary(tmp_path / "audio/a.wav")
        == {"a": summary(tmp_path)["a"]}
    )


def test_a_folder_for_each_class(tmp_path):
    make(
        tmp_path,
        {"Dog/rex/a.wav": "", "Dog/._a.wav": "", "cat/b.FLAC": "", "cat/notes.txt": "Recorded in May"},
    )
    assert [(set(r.tags), r.group) for r in read_data([tmp_path])] == [({"dog"}, "rex"), ({"cat"}, "")]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"t.csv": "file,label\na.wav,dog\nlost.wav,dog\ngone.wav,dog\n"}, "lost.wav, gone.wav"),
        ({"t.csv": "file,label\na.wav,dog\n", "more/a.wav": ""}, "could be"),
        ({"t.csv": "file,label\na.wav,dog\n", "u.csv": "file,label\na.wav,cat\n"}, "several label files"),
        ({"t.csv": "file,label\na.wav,\n"}, "line 2 has no label"),
        ({"t.csv": "file,label\na.wav,dog,cat\n"}, "line 2 has more cells"),
        ({"t.csv": "file,onset,offset,label\na.wav,2,1,dog\n"}, "line 2 has an event from 2 to 1"),
        ({"t.csv": "file,onset,offset,label\na.wav,x,1,dog\n"}, "'x' is not a time"),
        ({"t.csv": "file,onset (ms),offset (ms),label\na.wav,1,2,dog\n"}, "must be in seconds"),
        ({"t.csv": "a.wav,1,2,dog\nb.wav,1,two,dog\n"}, "line 2 does not have"),
        ({"audio/a.txt": "1\t2\tdog\n"}, "no label track for .*b.wav"),
        ({"audio/a.txt": "n/a\t2\tdog\n3\t4\tdog\n", "audio/b.txt": ""}, "line 1 does not have"),
        ({"c.wav": ""}, "audio without labels"),
    ],
)
def test_doubtful_data_is_refused_with_the_cause(tmp_path, files, message):
    with pytest.raises(SedgenError, match=message):
        read_data([make(tmp_path, AUDIO | files)])


def test_real_annotation_files():
    folder = shared("samples/annotations")

    def tags(name):
        rows = read_annotations(folder / "dcase2017-task4" / name)
        return {(row.file, label) for row in rows for label in row.labels}, {bool(row.span) for row in rows}

    weak, timed = tags("groundtruth_weak_label_testing_set.csv")
    assert timed == {False}
    assert len({label for _, label in weak}) == 17
    assert tags("testing_set.csv") == (weak, {False})
    assert tags("groundtruth_strong_label_testing_set.csv")[1] == {True}
    track = read_annotations(next((folder / "audacity").glob("*.audacity.txt")))
    assert (len(track), track[1].span, track[1].labels) == (61, (0.7698181682, 1.1312740106), ("call",))
    first = read_annotations(folder / "esc50/esc50_head.csv")[0]
    assert (first.labels, first.fold, first.group) == (("dog",), "1", "100032")
