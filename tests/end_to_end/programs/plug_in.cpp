// A PrivateUse1 device whose memory is the host's, and whose ops fall back to the CPU.

#include <ATen/EmptyTensor.h>
#include <ATen/native/CPUFallback.h>
#include <ATen/ops/_reshape_alias_native.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/view_native.h>
#include <torch/library.h>

namespace {

constexpr auto kType = c10::DeviceType::PrivateUse1;
constexpr c10::DispatchKeySet kKeys(c10::DispatchKey::PrivateUse1);

struct Allocator : c10::Allocator {
  c10::DataPtr allocate(size_t bytes) override {
    void* data = std::malloc(bytes + 1);
    return {data, data, std::free, c10::Device(kType, 0)};
  }
  void copy_data(void* to, const void* from, size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }
} allocator;

at::Tensor on_host(const at::Tensor& x) {
  return x.is_cpu() ? x : at::from_blob(x.data_ptr(), x.sizes(), x.strides(), x.scalar_type());
}

at::Tensor copy(const at::Tensor& from, const at::Tensor& to, bool /*non_blocking*/) {
  on_host(to).copy_(on_host(from));
  return to;
}

at::Tensor& set_storage(at::Tensor& x, c10::Storage storage, int64_t offset, at::IntArrayRef sizes,
                        at::IntArrayRef strides) {
  x.unsafeGetTensorImpl()->set_storage_keep_dtype(std::move(storage));
  if (strides.empty()) {
    x.unsafeGetTensorImpl()->set_sizes_contiguous(sizes);
  } else {
    x.unsafeGetTensorImpl()->set_sizes_and_strides(sizes, strides);
  }
  x.unsafeGetTensorImpl()->set_storage_offset(offset);
  return x;
}

void fall_back(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  at::native::cpu_fallback(op, stack);
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, m) {
  using std::optional;
  c10::SetAllocator(kType, &allocator);
  m.impl("empty.memory_format",
         [](at::IntArrayRef sizes, optional<at::ScalarType> dtype, optional<at::Layout>,
            optional<at::Device>, optional<bool>, optional<at::MemoryFormat> format) -> at::Tensor {
           return at::detail::empty_generic(sizes, &allocator, kKeys, c10::dtype_or_default(dtype),
                                            format);
         });
  m.impl("empty_strided",
         [](at::IntArrayRef sizes, at::IntArrayRef strides, optional<at::ScalarType> dtype,
            optional<at::Layout>, optional<at::Device>, optional<bool>) -> at::Tensor {
           return at::detail::empty_strided_generic(sizes, strides, &allocator, kKeys,
                                                    c10::dtype_or_default(dtype));
         });
  m.impl("_copy_from", copy);
  m.impl("_copy_from_and_resize", [](const at::Tensor& from, const at::Tensor& to) {
    if (to.sizes() != from.sizes()) {
      at::Tensor target = to;
      set_storage(target, to.new_empty(from.sizes()).storage(), 0, from.sizes(), {});
    }
    return copy(from, to, false);
  });
  m.impl("set_.source_Storage_storage_offset", set_storage);
  m.impl("set_.source_Storage", [](at::Tensor& x, c10::Storage storage) -> at::Tensor& {
    const auto count = static_cast<int64_t>(storage.nbytes() / x.itemsize());
    return set_storage(x, std::move(storage), 0, {count}, {});
  });
  m.impl("as_strided", at::native::as_strided_tensorimpl);
  m.impl("view", at::native::view);
  m.impl("_reshape_alias", at::native::_reshape_alias);
}

TORCH_LIBRARY_IMPL(_, PrivateUse1, m) {
  m.fallback(torch::CppFunction::makeFromBoxedFunction<&fall_back>());
}
