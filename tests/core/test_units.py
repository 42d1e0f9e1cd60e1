import pytest

from sweep.core.units import format_memory


@pytest.mark.parametrize(
    ("size", "shown"),
    [
        (0, "0 B"),
        (512, "512 B"),
        (1536, "1.5 KiB"),
        (1000 * 2**10, "1000 KiB"),
        (2**20, "1 MiB"),
        (23.76 * 2**30, "23.8 GiB"),
        (5000 * 2**40, "5000 TiB"),
    ],
)
def test_memory_is_shown_in_a_unit_that_suits_it(size, shown):
    assert format_memory(size / 2**30) == shown
