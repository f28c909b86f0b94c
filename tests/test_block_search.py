"""The vector search of sorted runs, against NumPy's."""

import numpy as np
import pytest

from bbos_asr.arrays.block_search import Blocks, search_blocks


@pytest.mark.parametrize("dtype", [np.uint16, np.int32])
def test_runs_of_any_length_are_searched_as_numpy_would(dtype):
    random = np.random.default_rng(0)
    sizes = [0, 1, 31, 32, 33, 0, 1023, 1057, 5000, *random.integers(0, 70, 40), 0]
    runs = [np.sort(random.choice(60_000, size, replace=False)) for size in sizes]
    blocks = Blocks.of(np.concatenate(runs).astype(dtype))
    for run, stop in zip(runs, np.cumsum(sizes), strict=True):
        # In 16 bits, a value would look like that 65,536 below it, and -1 like 65,535.
        wanted = np.concatenate([run, run + 1, run + 65_536, [-1, 0, 65_535]]).astype(np.int32)
        first = stop - len(run)
        found = np.full(len(wanted), first, np.int32)
        search_blocks(blocks, found, np.full_like(found, stop), wanted)
        expected = np.where(np.isin(wanted, run), first + run.searchsorted(wanted), -1)
        assert found.tolist() == expected.tolist()
