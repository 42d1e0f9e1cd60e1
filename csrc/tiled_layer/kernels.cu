// One file for the compiler, since most of its time goes into the toolkit's headers.

#include "tiled_layer/filter.cuh"
#include "tiled_layer/narrow.cuh"
#include "tiled_layer/wide.cuh"
