#pragma once

// For a module in memory. It is all in this header, so that it uses the caller's own LibTorch.

#include <dlfcn.h>
#include <torch/csrc/jit/api/module.h>
#include <torch/csrc/jit/serialization/import.h>
#include <torch/csrc/jit/serialization/pickle.h>

#include <array>
#include <climits>
#include <cstdlib>
#include <fstream>
#include <stdexcept>

#include "torch_reduce/torch_reduce.h"

namespace torch_reduce {

using Inputs = std::vector<c10::IValue>;

/// Whether a candidate still fails. With more than one job it is called from several threads.
using ModulePredicate = std::function<bool(torch::jit::Module&, const Inputs&)>;

namespace detail {

/// The folder with the `lib` and `include` of the LibTorch that this program has loaded.
inline std::filesystem::path own_libtorch() {
  const std::shared_ptr<void> library(dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD),
                                      [](void* handle) { return handle && dlclose(handle); });
  std::array<char, PATH_MAX> lib{};
  if (!library || dlinfo(library.get(), RTLD_DI_ORIGIN, lib.data()) != 0) return {};
  return std::filesystem::path(lib.data()).parent_path();
}

inline Result with_files(Result (*action)(const Options&), const torch::jit::Module& module,
                         const Inputs& inputs, Options options) {
  std::string folder = std::filesystem::temp_directory_path() / "torch-reduce-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) throw std::runtime_error("cannot create " + folder);
  const std::shared_ptr<void> cleanup(nullptr, [&](void*) {
    std::error_code ignored;
    std::filesystem::remove_all(folder, ignored);
  });
  options.source = folder + "/model.pt";
  options.inputs = folder + "/inputs.pt";
  if (options.backend == "libtorch" && options.libtorch.empty()) options.libtorch = own_libtorch();
  module.save(options.source.string());
  const auto bytes = torch::jit::pickle_save(c10::ivalue::Tuple::create(inputs));
  std::ofstream(options.inputs, std::ios::binary).write(bytes.data(), std::ssize(bytes));
  return action(options);
}

}  // namespace detail

inline Result check(const torch::jit::Module& module, const Inputs& inputs,
                    const Options& options = {}) {
  return detail::with_files(check, module, inputs, options);
}

inline Result reduce(const torch::jit::Module& module, const Inputs& inputs,
                     const Options& options = {}) {
  return detail::with_files(reduce, module, inputs, options);
}

/// Reduces under the caller's own oracle.
inline Result reduce(const torch::jit::Module& module, const Inputs& inputs,
                     const ModulePredicate& still_fails, Options options = {}) {
  options.candidate_format = "pt";
  options.predicate = [&](const std::filesystem::path& folder) {
    auto candidate = torch::jit::load((folder / "model.pt").string());
    std::ifstream file(folder / "inputs.pt", std::ios::binary);
    const std::vector<char> bytes(std::istreambuf_iterator<char>(file), {});
    return still_fails(candidate, torch::jit::pickle_load(bytes).toTuple()->elements().vec());
  };
  return reduce(module, inputs, options);
}

}  // namespace torch_reduce
