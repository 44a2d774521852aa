#include "graph/dtype.h"

#include <algorithm>
#include <array>
#include <string>

#include "support/error.h"

namespace torch_reduce {
namespace {

using enum Category;
constexpr auto kDtypes = std::to_array<Dtype>({
    {"float32", "f32", floating, 4},
    {"float64", "f64", floating, 8},
    {"float16", "f16", floating, 2},
    {"bfloat16", "bf16", floating, 2},
    {"float8_e5m2", "f8e5m2", floating, 1},
    {"float8_e4m3fn", "f8e4m3fn", floating, 1},
    {"int64", "i64", integer, 8},
    {"int32", "i32", integer, 4},
    {"int16", "i16", integer, 2},
    {"int8", "i8", integer, 1},
    {"uint8", "u8", unsigned_integer, 1},
    {"uint16", "u16", unsigned_integer, 2},
    {"uint32", "u32", unsigned_integer, 4},
    {"bool", "b8", boolean, 1},
    {"complex64", "c64", complex, 8},
    {"complex128", "c128", complex, 16},
    {"complex32", "c32", complex, 4},
    {"uint64", "u64", opaque, 8},
    {"float8_e5m2fnuz", "f8e5m2fnuz", opaque, 1},
    {"float8_e4m3fnuz", "f8e4m3fnuz", opaque, 1},
    {"float8_e8m0fnu", "f8e8m0fnu", opaque, 1},
});

}  // namespace

std::span<const Dtype> all_dtypes() {
  return kDtypes;
}

const Dtype& dtype_named(std::string_view name) {
  const auto* found = std::ranges::find(kDtypes, name, &Dtype::name);
  if (found == kDtypes.end()) throw Error("dtype " + std::string(name) + " is not supported");
  return *found;
}

}  // namespace torch_reduce
