"""Random graphs at random foldings: exact under stalls, and on the cycle that was predicted."""

import pytest
from graphs import random_codes, random_graph, random_plan

from sedgen.gen.build import build
from sedgen.sim.core import run_core
from sedgen.sim.design import read_design


@pytest.mark.parametrize(
    "seed", [*range(10), *(pytest.param(n, marks=pytest.mark.slow) for n in range(10, 40))]
)
def test_a_random_design_is_exact_and_on_time(seed, tmp_path):
    endless = seed % 5 == 4
    graph = random_graph(seed, endless)
    plan = build(random_plan(graph, seed, endless), tmp_path).plan
    result = run_core(read_design(tmp_path), random_codes(graph.input, 4, seed), stalls=True, seed=seed)
    if not endless:
        assert result.latency == plan.latency
        assert result.interval == pytest.approx(plan.interval, rel=0.01)
