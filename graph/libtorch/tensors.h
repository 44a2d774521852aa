#pragma once

// Tensors in and out of the store.

#include <ATen/core/Tensor.h>

#include <map>

#include "graph/evaluator.h"
#include "graph/store.h"

namespace torch_reduce {

/// A contiguous CPU tensor with a file's bytes. Writing to it leaves the file as it is.
at::Tensor map_tensor(const fs::path& file, const std::string& dtype, const Sizes& sizes);
/// Random fills draw from the global CPU generator.
at::Tensor create_base(const Base& base, const Store& store);
/// All of the memory behind a tensor, as one dimension.
at::Tensor whole_storage(const at::Tensor& tensor);
/// The same layout on another device. Tensors moved through one `moved` keep sharing storage.
at::Tensor move_tensor(const at::Tensor& tensor, at::Device device,
                       std::map<const void*, at::Storage>& moved);

/// Describes tensors and numbers their storages, without keeping any alive.
class TensorInspector {
 public:
  /// Throws Error for a tensor that is not dense: sparse, quantized or nested.
  TensorType type_of(const at::Tensor& tensor);
  /// Writes each storage once, as it is the first time.
  Recorded record(ValueId id, const at::Tensor& tensor, const Store& store);

 private:
  struct Seen {
    c10::weak_intrusive_ptr<c10::StorageImpl> pin;  // Keeps the address from being used again.
    int number;
  };
  std::map<const c10::StorageImpl*, Seen> storages_;
  std::map<int, std::string> files_;
};

}  // namespace torch_reduce
