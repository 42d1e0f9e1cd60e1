// One file for the compiler, since most of its time goes into the toolkit's headers.

#include "hyena/filter.cuh"
#include "hyena/narrow.cuh"
#include "hyena/wide.cuh"
