#pragma once

// The floating-point formats of 16 bits or fewer, converted as PyTorch does it.

#include <cstdint>
#include <string_view>

namespace torch_reduce {

float decode_small_float(std::string_view dtype, uint16_t bits);
uint16_t encode_small_float(std::string_view dtype, float number);

}  // namespace torch_reduce
