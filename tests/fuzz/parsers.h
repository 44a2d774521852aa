#pragma once

#include <cstddef>
#include <cstdint>

/// Gives the bytes to each parser. It aborts if what a parser accepted does not survive a round
/// trip, and lets through any exception but the one for bad input.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);
