// What the runtime's parts share, and kernels do not see.
#pragma once

#include "emulator.h"

namespace emulator {

// threads.cpp
bool in_kernel();
bool on_a_stack(uintptr_t address);
void run_block(const char* name, void (*thread)(void*), void* closure);

// device.cpp: the shared memory that a block of the running kernel may have.
size_t shared_limit();

// memory.cpp
void forget_operands();
void add_operand(const void* start, size_t bytes);
void begin_launch(size_t dynamic_bytes);
void begin_block();
// Notes that all which these warps have done comes before all that they do next.
void order_warps(unsigned warps);

constexpr size_t kDefaultSharedBytes = 48 << 10;

}  // namespace emulator
