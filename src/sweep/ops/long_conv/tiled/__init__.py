"""The backend `native_tiled`: passes of transforms that each run inside a block.

Signal and filter each take one pass for every column factor (see schedule.py). The middle pass
transforms the rows of both, multiplies them and transforms back. The result then takes the column
passes in reverse. Spectra stay in digit-reversed order, so nothing is transposed or sorted, and
padding exists only in registers. The gradients have a middle pass of their own.

The transforms are those of csrc/common/block_fft.cuh. Unlike cuFFTDx's, they can fold real values,
skip the reordering, take their input from anywhere and run on the emulator, and need no package.
"""
