import pytest

from sedgen.gen.build import build
from sedgen.gen.synthesis.synthesise import synthesise
from support import shared


@pytest.mark.slow
def test_the_benchmark_routes_on_the_up5k_as_predicted_and_its_netlist_is_exact(tmp_path):
    plan = build(shared("cases/reference/model.keras"), tmp_path).plan
    result = synthesise(tmp_path, check=True)
    assert result.checked_values > 0
    assert result.latency_ms <= 12.5
    assert (result.report.dsp, result.report.bram) == (plan.resources.dsp, plan.resources.bram)
    assert plan.resources.lut == pytest.approx(result.report.lut, rel=0.15)
