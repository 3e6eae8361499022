import pytest

from benchmarks.drill.__main__ import report
from benchmarks.drill.faults import TRACKS
from benchmarks.drill.run import SHORT, drill


@pytest.mark.production
def test_every_fault_hits_work_and_nothing_is_lost(tmp_path):
    outcome = drill(tmp_path, SHORT, seed=1)

    assert not any(outcome.problems.values()), report(outcome)
    assert all(sum(outcome.hits[fault]) for track in TRACKS for fault in track), report(outcome)
    assert outcome.workload.results >= SHORT.results
    assert outcome.provider.repeated, "the killed worker's calls must have been made again"
