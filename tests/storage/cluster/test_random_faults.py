"""Seeded runs of a simulated cluster, at each of four quorums."""

from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from tests.support.cluster_chaos import Chaos


@pytest.mark.parametrize("seed", range(40))
def test_random_faults(tmp_path, seed):
    Chaos(tmp_path, seed).run()


@pytest.mark.long
@pytest.mark.parametrize("first", range(0, 10_000, 500))
def test_ten_thousand_seeds(first):
    for seed in range(first, first + 500):
        with TemporaryDirectory() as folder:
            Chaos(Path(folder), seed).run()
