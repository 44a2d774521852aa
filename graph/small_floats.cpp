#include "graph/small_floats.h"

// These need no part of LibTorch at run time.
#include <c10/util/BFloat16.h>
#include <c10/util/Float8_e4m3fn.h>
#include <c10/util/Float8_e5m2.h>
#include <c10/util/Half.h>

#include <bit>

namespace torch_reduce {

float decode_small_float(std::string_view dtype, uint16_t bits) {
  if (dtype == "float16") return std::bit_cast<c10::Half>(bits);
  if (dtype == "bfloat16") return std::bit_cast<c10::BFloat16>(bits);
  if (dtype == "float8_e5m2") return std::bit_cast<c10::Float8_e5m2>(static_cast<uint8_t>(bits));
  return std::bit_cast<c10::Float8_e4m3fn>(static_cast<uint8_t>(bits));
}

uint16_t encode_small_float(std::string_view dtype, float number) {
  if (dtype == "float16") return std::bit_cast<uint16_t>(c10::Half(number));
  if (dtype == "bfloat16") return c10::BFloat16(number).x;
  return dtype == "float8_e5m2" ? c10::Float8_e5m2(number).x : c10::Float8_e4m3fn(number).x;
}

}  // namespace torch_reduce
