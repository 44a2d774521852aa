#include "oracles/libtorch/comparison.h"

#include <ATen/ATen.h>

#include <span>
#include <sstream>

namespace torch_reduce {
namespace {

/// How many times the largest error that rounding was seen to cause is still called rounding.
constexpr double kMargin = 4;
constexpr int64_t kMapRows = 32;
constexpr int64_t kMapColumns = 64;

struct Tolerance {
  double relative = 0;
  double absolute = 0;
};

/// That of `torch.testing.assert_close`, a little wider for float32, so that whatever is called a
/// fault fails there.
Tolerance least_tolerance(at::ScalarType type) {
  switch (at::toRealValueType(type)) {
    case at::kDouble:
      return {1e-7, 1e-7};
    case at::kFloat:
      return {1e-5, 1e-5};
    case at::kHalf:
      return {1e-3, 1e-5};
    case at::kBFloat16:
      return {1.6e-2, 1e-5};
    default:
      return {};
  }
}

at::Tensor wide(const at::Tensor& tensor) {
  return tensor.to(tensor.is_complex() ? at::kComplexDouble : at::kDouble);
}

at::Tensor finite(const at::Tensor& tensor) {
  return tensor.nan_to_num(0, 0, 0);
}

/// Zero between equal values and between NaNs; infinite between a number and what is not one.
at::Tensor distance(const at::Tensor& first, const at::Tensor& second) {
  const auto a = wide(first);
  const auto b = wide(second);
  auto apart = (a - b).abs();
  // Doubles cannot tell all large integers apart.
  if (first.scalar_type() == at::kLong && second.scalar_type() == at::kLong) {
    return at::maximum(apart, first.ne(second).to(at::kDouble));
  }
  if (std::isfinite(apart.sum().item<double>())) return apart;
  apart.masked_fill_(apart.isnan(), INFINITY);
  return apart.masked_fill_(a.eq(b) | (a.isnan() & b.isnan()), 0);
}

bool identical(const at::Tensor& a, const at::Tensor& b) {
  return a.nbytes() == b.nbytes() &&
         (a.nbytes() == 0 || std::memcmp(a.const_data_ptr(), b.const_data_ptr(), a.nbytes()) == 0);
}

double largest(const at::Tensor& distances) {
  return distances.numel() == 0 ? 0 : finite(distances).max().item<double>();
}

double rms(const at::Tensor& values) {
  const double scale = largest(values);
  return scale == 0 ? 0 : scale * (finite(values) / scale).square().mean().sqrt().item<double>();
}

std::string element_text(const at::Tensor& flat, int64_t index) {
  std::ostringstream text;
  text.precision(flat.itemsize() < 4 ? 4 : 8);
  const auto element = flat[index];
  if (flat.scalar_type() == at::kBool) return element.item<bool>() ? "True" : "False";
  text << (flat.is_floating_point() ? wide(element) : element).item();
  return text.str();
}

std::vector<std::string> draw_map(const at::Tensor& wrong, const Sizes& sizes) {
  const int64_t columns = sizes.empty() ? 1 : sizes.back();
  const int64_t rows = element_count(sizes) / columns;
  const int64_t height = std::min(rows, kMapRows);
  const int64_t width = std::min(columns, kMapColumns);
  std::vector<std::string> map(height, std::string(width, '.'));
  for (const int64_t index : std::span(wrong.const_data_ptr<int64_t>(), wrong.numel())) {
    map[index / columns * height / rows][index % columns * width / columns] = '#';
  }
  return map;
}

}  // namespace

Comparison::Comparison(const Observation& observation, Section section, int position)
    : section_(section),
      position_(position),
      sizes_(observation.reference[0][section][position].sizes().vec()),
      suspects_(at::empty({0}, at::kLong)),
      allowance_(at::empty({0}, at::kDouble)) {
  const auto flat = [&](const Run& run) {
    return run[section][position].cpu().resolve_conj().resolve_neg().contiguous().view(-1);
  };
  expected_ = flat(observation.reference[0]);
  for (const Run& run : observation.subject) actual_.push_back(flat(run));
  if (std::ranges::all_of(actual_, [&](auto& run) { return identical(run, expected_); })) return;

  const Tolerance least = least_tolerance(expected_.scalar_type());
  const auto magnitudes = finite(wide(expected_).abs());
  const auto close = (magnitudes + std::min(rms(magnitudes), 1.0)) * least.relative;
  matches_ = std::ranges::all_of(actual_, [&](const at::Tensor& run) {
    return distance(run, expected_).le(close).all().item<bool>();
  });
  if (matches_) return;
  suspect_all_beyond((magnitudes * least.relative) + least.absolute);
  for (size_t i = 1; i < observation.reference.size(); ++i) {
    const auto again = part_of(observation.reference[i]);
    if (!again.defined() || identical(again, expected_)) continue;
    reference_varies_ = true;
    allow(distance_at_suspects(again, expected_) * kMargin);
  }
}

at::Tensor Comparison::part_of(const Run& run) const {
  const auto& tensors = run[section_];
  const bool fits = position_ < std::ssize(tensors) && tensors[position_].defined() &&
                    tensors[position_].numel() == elements();
  return fits ? tensors[position_].cpu().contiguous().view(-1) : at::Tensor();
}

at::Tensor Comparison::distance_at_suspects(const at::Tensor& a, const at::Tensor& b) const {
  // Not every dtype can be indexed.
  const auto pick = [&](const at::Tensor& flat) {
    const bool indexable = flat.is_signed() && flat.itemsize() > 1;
    return (indexable ? flat : wide(flat)).index_select(0, suspects_);
  };
  return distance(pick(a), pick(b));
}

void Comparison::suspect_all_beyond(const at::Tensor& allowance) {
  auto beyond = at::zeros({elements()}, at::kBool);
  for (const auto& run : actual_) beyond |= distance(run, expected_).gt(allowance);
  suspects_ = beyond.nonzero().view(-1);
  allowance_ = allowance.index_select(0, suspects_);
}

void Comparison::allow(const at::Tensor& allowance) {
  allowance_ = at::maximum(allowance_, allowance);
  auto beyond = at::zeros({suspects()}, at::kBool);
  for (const auto& run : actual_) beyond |= distance_at_suspects(run, expected_).gt(allowance_);
  suspects_ = suspects_.masked_select(beyond);
  allowance_ = allowance_.masked_select(beyond);
}

void Comparison::allow_for_exact(const Run& exact) {
  exact_ = part_of(exact);
  if (exact_.defined() && suspects() > 0) allow(distance_at_suspects(exact_, expected_) * kMargin);
}

void Comparison::allow_for_exact_alone(const Run& exact) {
  allow_for_exact(exact);
  if (!exact_.defined() || suspects() == 0) return;
  allow(at::full_like(allowance_, largest(distance(exact_, expected_)) * kMargin));
}

void Comparison::allow_for_sample(const Run& sample) {
  const auto jittered = suspects() > 0 ? part_of(sample) : at::Tensor();
  if (!jittered.defined()) return;
  auto allowance = distance_at_suspects(jittered, expected_) * kMargin;
  // At a kink such as relu's, a gradient jumps in a few elements, and no two runs pick the same.
  if (section_ == Section::gradients) allowance.clamp_min_(largest(distance(jittered, expected_)));
  allow(allowance);
}

void Comparison::impose_tolerance(double rtol, double atol) {
  suspect_all_beyond((finite(wide(expected_).abs()) * rtol) + atol);
}

std::vector<bool> Comparison::failing_runs() const {
  std::vector<bool> failing;
  failing.reserve(actual_.size());
  for (const auto& run : actual_) {
    failing.push_back(suspects() > 0 &&
                      distance_at_suspects(run, expected_).gt(allowance_).any().item<bool>());
  }
  return failing;
}

bool Comparison::subject_varies() const {
  return suspects() > 0 && std::ranges::any_of(actual_, [&](const at::Tensor& run) {
           // A result that is always wrong still rounds, at its own magnitude.
           const auto own = finite(distance_at_suspects(run, expected_)) *
                            least_tolerance(run.scalar_type()).relative * kMargin;
           return distance_at_suspects(run, actual_[0]).gt(allowance_ + own).any().item<bool>();
         });
}

Errors Comparison::errors(size_t run) const {
  if (identical(actual_[run], expected_) && !exact_.defined()) return {};
  Errors errors{.difference = largest(distance(actual_[run], expected_))};
  if (!exact_.defined()) return errors;
  const auto reference = distance(expected_, exact_);
  const auto subject = distance(actual_[run], exact_);
  return {errors.difference, true,           largest(reference),
          largest(subject),  rms(reference), rms(subject)};
}

Difference Comparison::describe(size_t run) const {
  const auto apart = distance_at_suspects(actual_[run], expected_);
  const auto is_wrong = apart.gt(allowance_);
  const auto wrong = suspects_.masked_select(is_wrong);
  const auto wrong_by = apart.masked_select(is_wrong);
  const auto worst = wrong[wrong_by.argmax().item<int64_t>()].item<int64_t>();
  Difference difference{.section = section_,
                        .position = position_,
                        .sizes = sizes_,
                        .wrong_elements = wrong.numel(),
                        .expected = element_text(expected_, worst),
                        .actual = element_text(actual_[run], worst),
                        .exact = exact_.defined() ? element_text(exact_, worst) : "",
                        .has_nan = wide(expected_).isnan().any().item<bool>(),
                        .errors = errors(run),
                        .map = draw_map(wrong, sizes_)};
  const Sizes strides = contiguous_strides(sizes_);
  for (size_t dim = 0; dim < sizes_.size(); ++dim) {
    difference.worst.push_back(worst / strides[dim] % sizes_[dim]);
  }

  // Once the fault is fixed, what is left is the noise of the right elements and of eager itself.
  auto noise = distance(actual_[run], expected_).index_fill_(0, wrong, 0);
  if (exact_.defined()) noise = at::maximum(noise, distance(expected_, exact_) * 2);
  const Tolerance least = least_tolerance(expected_.scalar_type());
  const auto by_default = (finite(wide(expected_).abs()) * least.relative / 8) + least.absolute;
  const bool is_coarse = expected_.itemsize() < 4;
  if (finite(noise).gt(is_coarse ? by_default * 8 : by_default).any().item<bool>()) {
    difference.atol = std::min(largest(noise) * kMargin, wrong_by.max().item<double>() / 2);
  }
  return difference;
}

}  // namespace torch_reduce
