"""Sizes in whole steps, as tiles and pitches need them."""


def rounded_up(count: int, step: int) -> int:
    return -(-count // step) * step
