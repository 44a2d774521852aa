#include "graph/libtorch/tensors.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/from_file.h>
#include <ATen/ops/full.h>
#include <ATen/ops/randint.h>
#include <ATen/ops/randn.h>

#include "graph/libtorch/convert.h"
#include "graph/limits.h"
#include "support/error.h"

namespace torch_reduce {
namespace {

constexpr int64_t kLeastMappedBytes = 1 << 16;

void require_dense(const at::Tensor& tensor) {
  if (tensor.is_nested()) throw Error("nested tensors are not supported");
  if (tensor.is_quantized()) throw Error("quantized tensors are not supported");
  if (tensor.is_mkldnn()) throw Error("MKL-DNN tensors are not supported");
  if (tensor.layout() != at::kStrided) throw Error("sparse tensors are not supported");
}

}  // namespace

at::Tensor map_tensor(const fs::path& file, const std::string& dtype, const Sizes& sizes) {
  const auto type = scalar_type(dtype);
  const int64_t bytes = element_count(sizes) * static_cast<int64_t>(at::elementSize(type));
  if (bytes == 0) return at::empty(sizes, type);
  auto raw = at::from_file(file.string(), /*shared=*/false, bytes, at::kByte);
  if (bytes < kLeastMappedBytes) raw = raw.clone();
  return at::empty({0}, type).set_(raw.storage(), 0, sizes, contiguous_strides(sizes));
}

at::Tensor create_base(const Base& base, const Store& store) {
  const auto type = scalar_type(base.dtype);
  const Fill& fill = base.fill;
  const auto on_cpu = [&] {
    switch (fill.kind) {
      case Fill::Kind::constant:
        return at::full(base.sizes, fill.low, type);
      case Fill::Kind::arange:
        return at::arange(element_count(base.sizes), type).view(base.sizes);
      case Fill::Kind::randn:
        return at::randn(base.sizes, at::elementSize(type) == 1 ? at::kFloat : type).to(type);
      case Fill::Kind::randint:
        return at::randint(std::llround(fill.low), std::llround(fill.high), base.sizes, type);
      case Fill::Kind::stored:
        break;
    }
    return map_tensor(store.path(fill.file), base.dtype, base.sizes);
  };
  return on_cpu().to(at::Device(base.device));
}

at::Tensor whole_storage(const at::Tensor& tensor) {
  return at::empty({0}, tensor.options().requires_grad(false)).set_(tensor.storage());
}

at::Tensor move_tensor(const at::Tensor& tensor, at::Device device,
                       std::map<const void*, at::Storage>& moved) {
  require_dense(tensor);
  auto& storage = moved[tensor.storage().unsafeGetStorageImpl()];
  if (!storage) storage = whole_storage(tensor).to(device).storage();
  return at::empty({0}, tensor.options().device(device))
      .set_(storage, tensor.storage_offset(), tensor.sizes(), tensor.strides())
      .requires_grad_(tensor.requires_grad());
}

TensorType TensorInspector::type_of(const at::Tensor& tensor) {
  require_dense(tensor);
  const auto& storage = tensor.storage();
  const Seen seen{storage.getWeakStorageImpl(), static_cast<int>(storages_.size())};
  return {dtype_name(tensor.scalar_type()),
          device_name(tensor.device()),
          tensor.sizes().vec(),
          tensor.strides().vec(),
          tensor.storage_offset(),
          storages_.emplace(storage.unsafeGetStorageImpl(), seen).first->second.number,
          static_cast<int64_t>(storage.nbytes() / tensor.itemsize()),
          tensor.requires_grad()};
}

Recorded TensorInspector::record(ValueId id, const at::Tensor& tensor, const Store& store) {
  // A lazy conjugate or negation is a flag on the tensor, which raw bytes would lose.
  const at::Tensor plain = tensor.resolve_conj().resolve_neg();
  const TensorType type = type_of(plain);
  dtype_named(type.dtype);
  auto& file = files_[type.storage];
  if (file.empty()) {
    if (static_cast<int64_t>(plain.storage().nbytes()) > kMostTensorBytes) {
      throw Error("a tensor is larger than " + std::to_string(kMostTensorBytes >> 30) + " GiB");
    }
    const auto bytes = whole_storage(plain).cpu();
    file = store.put({static_cast<const char*>(bytes.const_data_ptr()), bytes.nbytes()});
  }
  return {id, type, file};
}

}  // namespace torch_reduce
