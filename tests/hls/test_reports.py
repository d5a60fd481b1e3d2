import json
import shutil

import pytest

from sedgen.gen.cli import main
from sedgen.gen.hls_route.comparison import read_hls_report
from sedgen.model.errors import SedgenError
from support import shared


def sample(name):
    return shared(f"samples/hls-reports/{name}")


def values(folder):
    return {name: figure.value for name, figure in read_hls_report(folder).hls.items()}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (
            "vivado-2020.1",
            {"latency": 10, "interval": 8, "lut": 1526, "ff": 2428, "dsp": 66, "bram": 0, "fmax_mhz": 247},
        ),
        ("bambu-2024.10", {"latency": 22_361_747}),
        ("bambu-2026.06", {"latency": 35, "lut": 798, "ff": 808, "dsp": 27, "bram": 0, "fmax_mhz": 99.3}),
    ],
)
def test_real_reports(name, expected, tmp_path):
    shutil.copytree(sample(name), tmp_path / "in")
    before = sorted((tmp_path / "in").iterdir())
    assert values(tmp_path / "in") == expected
    assert main(["report", str(tmp_path / "in"), "-o", str(tmp_path / "out")]) == 0
    assert (
        json.loads((tmp_path / "out/report.json").read_text())["hls"]["latency"]["value"]
        == expected["latency"]
    )
    assert sorted((tmp_path / "in").iterdir()) == before


def test_the_top_function_is_found_among_the_others(tmp_path):
    text = sample("vivado-2020.1/myproject_csynth.xml").read_text()
    reports = tmp_path / "net_prj/solution1/syn/report"
    reports.mkdir(parents=True)
    vitis = text.replace("DSP48E", "DSP").replace("<Worst-caseLatency>10", "<Worst-caseLatency>undef")
    (reports / "net_csynth.xml").write_text(vitis)
    (reports / "relu_csynth.xml").write_text(text.replace("2532", "1"))
    assert values(tmp_path) == {"interval": 8, "lut": 2532, "ff": 7969, "dsp": 73, "bram": 0, "fmax_mhz": 247}


def test_block_ram_tiles_count_twice(tmp_path):
    text = sample("vivado-2020.1/vivado_synth.rpt").read_text()
    (tmp_path / "vivado_synth.rpt").write_text(text.replace("Block RAM Tile |    0", "Block RAM Tile |  3.5"))
    assert values(tmp_path)["bram"] == 7


@pytest.mark.parametrize("kept", [0, 0.3])
@pytest.mark.parametrize(
    "name",
    [
        "vivado-2020.1/myproject_csynth.xml",
        "vivado-2020.1/vivado_synth.rpt",
        "bambu-2026.06/bambu_results_0.xml",
    ],
)
def test_a_cut_off_report_is_named(name, kept, tmp_path):
    data, path = sample(name).read_bytes(), tmp_path / sample(name).name
    path.write_bytes(data[: int(len(data) * kept)])
    with pytest.raises(SedgenError, match=f"{path.name} is cut off"):
        read_hls_report(tmp_path)


def test_a_folder_without_reports_is_refused(tmp_path):
    with pytest.raises(SedgenError, match="holds no report"):
        read_hls_report(tmp_path)
    with pytest.raises(SedgenError, match="is not a folder"):
        read_hls_report(tmp_path / "absent")


def test_bambus_estimates_are_summed_over_the_stages(tmp_path):
    def function(name, area, dsps, flip_flops):
        return (
            f"  Module binding information for function {name}:\n    Number of modules instantiated: 9\n"
            f"    Total estimated area: {area}\n    Estimated number of DSPs: {dsps}\n\n"
            f"  Total number of flip-flops in function {name}: {flip_flops}\n"
        )

    stages = (
        function("_Z2s0R1a", 1, 1, 1) + function("_Z2s0R1a", 100, 2, 30) + function("_Z2s1R1a", 20.4, 1, 4)
    )
    (tmp_path / "bambu.log").write_text(stages + function("_Z9myprojectR1a", 6000, 0, 0))
    assert values(tmp_path) == {"lut": 120, "dsp": 3, "ff": 34}
    (tmp_path / "bambu.log").write_text(stages)
    with pytest.raises(SedgenError, match=r"bambu\.log is cut off"):
        read_hls_report(tmp_path)
