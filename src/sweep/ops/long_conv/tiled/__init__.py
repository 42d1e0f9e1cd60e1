"""The backend `native_tiled`: passes of transforms that each run inside a block."""
