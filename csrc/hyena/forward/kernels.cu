// One file for the compiler, since most of its time goes into the toolkit's headers.

#include "hyena/forward/filter.cuh"
#include "hyena/forward/narrow.cuh"
#if !SEQSWEEP_GATED
#include "hyena/forward/wide.cuh"
#endif
