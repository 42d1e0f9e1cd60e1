"""Sizes and times: rounded, and as people read them."""


def format_size(size: int) -> str:
    """16777216 is 16M. Only exact multiples are shortened."""
    for suffix, unit in (("G", 2**30), ("M", 2**20), ("K", 2**10)):
        if size and size % unit == 0:
            return f"{size // unit}{suffix}"
    return str(size)


def format_ms(ms: float) -> str:
    for name, unit, start in (("h", 3.6e6, 3.6e6), ("min", 6e4, 6e5), ("s", 1e3, 999.5)):
        if ms >= start:
            return f"{ms / unit:.3g} {name}" if ms < 999 * unit else f"{ms / unit:,.0f} {name}"
    return f"{ms:.3g} ms"


def format_memory(gib: float) -> str:
    """In the largest unit of which there is one."""
    units = (("TiB", 2**10), ("GiB", 1), ("MiB", 2**-10), ("KiB", 2**-20), ("B", 2**-30))
    name, unit = next((found for found in units if gib >= found[1]), units[-1])
    amount = gib / unit
    return f"{amount:.0f} {name}" if amount >= 100 else f"{amount:.3g} {name}"


def rounded_up(count: int, step: int) -> int:
    return -(-count // step) * step
