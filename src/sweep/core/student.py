"""Student's t, for the 95% intervals of a few samples."""

_FIRST = (12.706, 4.303, 3.182, 2.776, 2.571)  # by degrees of freedom, from 1


def student_t(freedom: int) -> float:
    """The quantile at 97.5%."""
    if freedom <= len(_FIRST):
        return _FIRST[freedom - 1]
    return 1.96 + 2.37 / freedom + 3.3 / freedom**2  # within 0.002
