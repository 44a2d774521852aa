#include "graph/input_spec.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "graph/dtype.h"
#include "support/error.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

constexpr int64_t kMostTensorBytes = int64_t{64} << 30;

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t") + 1);
}

int64_t parse_count(std::string_view text) {
  text = trimmed(text);
  int64_t number = 0;
  const auto [end, problem] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (problem != std::errc() || end != text.data() + text.size() || number < 0) {
    throw Error(fmt::format("'{}' is not a whole number of zero or more", text));
  }
  return number;
}

const Dtype& parse_dtype(std::string_view name) {
  std::vector<std::string> known;
  for (const Dtype& dtype : all_dtypes()) {
    if (dtype.category == Category::opaque) continue;
    if (name == dtype.name || name == dtype.short_name) return dtype;
    known.emplace_back(dtype.short_name);
  }
  throw Error(fmt::format("the dtype '{}' is none of {}", name, join(known, ", ")));
}

Base parse(std::string_view spec) {
  const size_t open = spec.find('[');
  const size_t close = spec.find(']');
  if (close == std::string_view::npos || open > close) throw Error("it has no [sizes]");
  const Dtype& dtype = parse_dtype(trimmed(spec.substr(0, open)));
  Base base{.dtype = std::string(dtype.name), .fill = {.kind = Fill::Kind::randn}};
  double bytes = dtype.bytes;
  for (const auto& size : split(trimmed(spec.substr(open + 1, close - open - 1)), ',')) {
    base.sizes.push_back(parse_count(size));
    bytes *= std::max(static_cast<double>(base.sizes.back()), 1.0);
  }
  if (bytes > kMostTensorBytes) {
    throw Error(fmt::format("it is larger than the limit of {} GiB", kMostTensorBytes >> 30));
  }
  const auto bound = trimmed(spec.substr(close + 1));
  if (!bound.empty() && (bound.front() != '<' || !dtype.is_integer())) {
    throw Error("only integers take something after the sizes: a bound, as in i64[1,16]<1000");
  }
  if (!dtype.is_inexact()) {
    const int64_t high = bound.empty() ? 2 : parse_count(bound.substr(1));
    if (high == 0) throw Error("the bound must be at least 1");
    base.fill = {.kind = Fill::Kind::randint, .high = static_cast<double>(high)};
  }
  return base;
}

}  // namespace

Graph inputs_from_specs(const std::vector<std::string>& specs, int64_t seed) {
  Graph inputs{.seed = seed};
  for (const auto& spec : specs) {
    Base& base = inputs.bases.emplace_back(parse_input_spec(spec));
    base.id = static_cast<ValueId>(inputs.bases.size());
    base.device = "cpu";
    inputs.outputs.push_back(base.id);
  }
  return inputs;
}

Base parse_input_spec(std::string_view spec) {
  try {
    return parse(spec);
  } catch (const Error& problem) {
    throw Error(fmt::format("cannot read --input '{}': {}. Write it like 'f32[1,3,224,224]'.", spec,
                            problem.what()));
  }
}

}  // namespace torch_reduce
