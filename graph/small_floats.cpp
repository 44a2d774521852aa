#include "graph/small_floats.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace torch_reduce {
namespace {

struct Format {
  int exponent_bits;
  int fraction_bits;
  /// Otherwise only the largest pattern is special, as NaN.
  bool has_infinity = true;

  [[nodiscard]] int least_exponent() const { return 2 - (1 << (exponent_bits - 1)); }
  [[nodiscard]] int sign() const { return 1 << (exponent_bits + fraction_bits); }
  [[nodiscard]] int nan() const { return sign() - 1; }
  [[nodiscard]] int first_special() const {
    return has_infinity ? sign() - (1 << fraction_bits) : nan();
  }
};

Format format_named(std::string_view dtype) {
  if (dtype == "float16") return {5, 10};
  if (dtype == "bfloat16") return {8, 7};
  return dtype == "float8_e5m2" ? Format{5, 2} : Format{4, 3, false};
}

}  // namespace

float decode_small_float(std::string_view dtype, uint16_t bits) {
  const Format format = format_named(dtype);
  const int magnitude = bits & format.nan();
  float number = std::numeric_limits<float>::quiet_NaN();
  if (magnitude < format.first_special()) {
    const int binades = std::max((magnitude >> format.fraction_bits) - 1, 0);
    number = std::ldexp(static_cast<float>(magnitude - (binades << format.fraction_bits)),
                        format.least_exponent() + binades - format.fraction_bits);
  } else if (format.has_infinity && magnitude == format.first_special()) {
    number = std::numeric_limits<float>::infinity();
  }
  return (bits & format.sign()) != 0 ? -number : number;
}

uint16_t encode_small_float(std::string_view dtype, float number) {
  const Format format = format_named(dtype);
  int magnitude = std::isnan(number) ? format.nan() : format.first_special();
  if (std::isfinite(number)) {
    const int exponent = std::max(std::ilogb(number), format.least_exponent());
    // To the nearest, and ties to even. A carry into the exponent is right as it is.
    const auto units = std::lrint(std::ldexp(std::abs(number), format.fraction_bits - exponent));
    const int binades = exponent - format.least_exponent();
    magnitude = std::min(magnitude, (binades << format.fraction_bits) + static_cast<int>(units));
  }
  return magnitude | (std::signbit(number) ? format.sign() : 0);
}

}  // namespace torch_reduce
