import pytest

from sweep.core.student import student_t


@pytest.mark.parametrize(
    ("freedom", "tabulated"), [(1, 12.706), (5, 2.571), (6, 2.447), (10, 2.228), (120, 1.980)]
)
def test_the_quantile_is_the_textbooks(freedom, tabulated):
    assert student_t(freedom) == pytest.approx(tabulated, abs=0.002)
