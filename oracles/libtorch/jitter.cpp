#include "oracles/libtorch/jitter.h"

#include <ATen/ATen.h>
#include <ATen/CPUGeneratorImpl.h>

#include <limits>

#include "graph/libtorch/convert.h"

namespace torch_reduce {
namespace {

constexpr int64_t kPool = 16'381;  // Prime, so that it lines up with no dimension.

int64_t low_bits(int mantissa_bits) {
  return (int64_t{1} << std::max(mantissa_bits / 3, 5)) - 1;
}

/// As tensor ops this takes a dozen passes over every weight, which on a CPU is most of a verdict.
template <typename Bits>
void step_on_cpu(const at::Tensor& bits, const at::Tensor& steps, int mantissa_bits) {
  constexpr auto kMagnitude = static_cast<uint64_t>(std::numeric_limits<Bits>::max());
  const uint64_t infinity = kMagnitude >> mantissa_bits << mantissa_bits;
  const int64_t low = low_bits(mantissa_bits);
  const Bits* step = steps.const_data_ptr<Bits>();
  for (int64_t start = 0; start < bits.numel(); start += kPool) {
    Bits* block = bits.data_ptr<Bits>() + start;
    const int64_t length = std::min(kPool, bits.numel() - start);
    for (int64_t i = 0; i < length; ++i) {
      const uint64_t magnitude = block[i] & kMagnitude;
      // Below zero, the sum wraps round to a large number.
      if ((block[i] & low) != 0 && std::max(magnitude, magnitude + step[i]) < infinity) {
        block[i] += step[i];
      }
    }
  }
}

void step_on_device(const at::Tensor& floats, const at::Tensor& steps, int mantissa_bits) {
  const int64_t count = floats.numel();
  const auto bits = floats.view(steps.scalar_type());
  const auto each = steps.to(bits.device()).repeat({(count / kPool) + 1}).slice(0, 0, count);
  // CUDA's NaN is the largest bit pattern, so a step would wrap it round to a number.
  const auto moves = bits.bitwise_and(low_bits(mantissa_bits)).ne(0) & floats.isfinite() &
                     (bits + each).view(floats.scalar_type()).isfinite();
  bits.addcmul_(each, moves);
}

}  // namespace

Jitter::Jitter(int sample) {
  const auto generator = at::detail::createCPUGenerator(sample / 2);
  // Never near zero, so that even a single element moves in every sample.
  const auto draws = at::rand({kPool}, generator).sub_(0.5);
  // Twice over, so that a slice can start anywhere.
  pool_ = ((draws + (draws.sign() / 2)) * (sample % 2 == 0 ? 1 : -1)).repeat({2});
}

void Jitter::move(const at::Tensor& tensor, double units) {
  const auto data = tensor.variable_data();
  if (!data.is_non_overlapping_and_dense()) {
    data.copy_(moved(data.contiguous(), units));
    return;
  }
  // A lazy conjugate or negation makes no difference to what is done to the memory.
  data._set_conj(false);
  data._set_neg(false);
  auto floats = data.as_strided({data.numel()}, {1});
  if (floats.is_complex()) floats = at::view_as_real(floats).view(-1);

  const auto bytes = floats.itemsize();
  const auto bits_type = bytes == 2 ? at::kShort : (bytes == 4 ? at::kInt : at::kLong);
  const int mantissa_bits = dtype_named(dtype_name(floats.scalar_type())).mantissa_bits;
  next_ = (next_ + 7919) % kPool;
  const auto drawn = pool_.narrow(0, (kPool - next_) % kPool, std::min(floats.numel(), kPool));
  const auto steps = drawn.mul(units).round_().to(bits_type);
  if (!floats.is_cpu()) {
    step_on_device(floats, steps, mantissa_bits);
    return;
  }
  const auto step = bytes == 2 ? step_on_cpu<int16_t>
                               : (bytes == 4 ? step_on_cpu<int32_t> : step_on_cpu<int64_t>);
  step(floats.view(bits_type), steps, mantissa_bits);
}

at::Tensor Jitter::moved(const at::Tensor& tensor, double units) {
  auto copy = tensor.clone();
  move(copy, units);
  return copy;
}

}  // namespace torch_reduce
