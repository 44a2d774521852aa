#include "graph/tensor_data.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "graph/small_floats.h"
#include "support/error.h"

namespace torch_reduce {
namespace {

void require_elements(std::string_view bytes, const Dtype& dtype, const Sizes& sizes) {
  if (std::ssize(bytes) < element_count(sizes) * dtype.bytes) {
    throw Error("a stored tensor is cut short");
  }
}

}  // namespace

static_assert(std::endian::native == std::endian::little);

TensorData::TensorData(const Dtype& dtype, Sizes sizes)
    : dtype_(&dtype), sizes_(std::move(sizes)), bytes_(size() * dtype.bytes, '\0') {}

TensorData::TensorData(const Dtype& dtype, Sizes sizes, std::string bytes)
    : dtype_(&dtype), sizes_(std::move(sizes)), bytes_(std::move(bytes)) {
  require_elements(bytes_, dtype, sizes_);
  bytes_.resize(size() * dtype.bytes);
}

long double TensorData::get(int64_t index) const {
  uint64_t bits = 0;
  std::memcpy(&bits, &bytes_[index * dtype_->bytes], dtype_->bytes);
  if (dtype_->category == Category::integer) {
    const int unused_bits = 64 - (dtype_->bytes * 8);
    return static_cast<int64_t>(bits << unused_bits) >> unused_bits;
  }
  if (dtype_->category != Category::floating) return bits;
  if (dtype_->bytes == 8) return std::bit_cast<double>(bits);
  if (dtype_->bytes == 4) return std::bit_cast<float>(static_cast<uint32_t>(bits));
  return decode_small_float(dtype_->name, bits);
}

void TensorData::set(int64_t index, long double number) {
  uint64_t bits = 0;
  if (dtype_->category == Category::boolean) {
    bits = number != 0 ? 1 : 0;
  } else if (dtype_->is_integer()) {
    bits = std::llrint(number);
  } else if (dtype_->bytes == 8) {
    bits = std::bit_cast<uint64_t>(static_cast<double>(number));
  } else if (dtype_->bytes == 4) {
    bits = std::bit_cast<uint32_t>(static_cast<float>(number));
  } else {
    bits = encode_small_float(dtype_->name, static_cast<float>(number));
  }
  std::memcpy(&bytes_[index * dtype_->bytes], &bits, dtype_->bytes);
}

std::vector<long double> TensorData::numbers() const {
  std::vector<long double> result(size());
  for (int64_t i = 0; i < std::ssize(result); ++i) result[i] = get(i);
  return result;
}

TensorData TensorData::cast(const Dtype& dtype) const {
  TensorData result(dtype, sizes_);
  for (int64_t i = 0, count = size(); i < count; ++i) result.set(i, get(i));
  return result;
}

TensorData TensorData::block_of(std::string_view bytes, const Dtype& dtype, const Sizes& whole,
                                const Sizes& sizes, const Sizes& starts) {
  require_elements(bytes, dtype, whole);
  if (element_count(whole) == 0) return {dtype, sizes};
  const Sizes strides = contiguous_strides(whole);
  std::vector<Sizes> offsets(sizes.size());
  for (size_t dim = 0; dim < sizes.size(); ++dim) {
    for (int64_t i = 0; i < sizes[dim]; ++i) {
      offsets[dim].push_back((starts[dim] + i) % whole[dim] * strides[dim]);
    }
  }
  return pick(bytes, dtype, offsets, 0);
}

TensorData TensorData::gather(const Sizes& sizes, const Sizes& strides, int64_t offset) const {
  std::vector<Sizes> offsets(sizes.size());
  for (size_t dim = 0; dim < sizes.size(); ++dim) {
    for (int64_t i = 0; i < sizes[dim]; ++i) offsets[dim].push_back(i * strides[dim]);
  }
  return pick(bytes_, *dtype_, offsets, offset);
}

TensorData TensorData::scatter(int64_t length, const Sizes& strides, int64_t offset) const {
  TensorData storage(*dtype_, {length});
  const Sizes own_strides = contiguous_strides(sizes_);
  for (int64_t i = 0, count = size(); i < count; ++i) {
    int64_t position = offset;
    for (size_t dim = 0; dim < sizes_.size(); ++dim) {
      position += i / own_strides[dim] % sizes_[dim] * strides[dim];
    }
    std::copy_n(&bytes_[i * dtype_->bytes], dtype_->bytes,
                &storage.bytes_.at(position * dtype_->bytes));
  }
  return storage;
}

TensorData TensorData::pick(std::string_view bytes, const Dtype& dtype,
                            const std::vector<Sizes>& offsets, int64_t first) {
  Sizes sizes;
  for (const auto& along : offsets) sizes.push_back(std::ssize(along));
  TensorData result(dtype, sizes);
  char* next = result.bytes_.data();
  const auto copy = [&](const auto& self, size_t dim, int64_t position) -> void {
    if (dim == offsets.size()) {
      next = std::copy_n(&bytes.at(position * dtype.bytes), dtype.bytes, next);
      return;
    }
    for (const int64_t offset : offsets[dim]) self(self, dim + 1, position + offset);
  };
  copy(copy, 0, first);
  return result;
}

double with_digits(double number, int digits) {
  return std::strtod(fmt::format("{:.{}g}", number, digits).c_str(), nullptr);
}

}  // namespace torch_reduce
