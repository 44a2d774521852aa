#pragma once

#include "api/machine.h"
#include "minifier/pass.h"
#include "torch_reduce/torch_reduce.h"
#include "workers/native_client.h"

namespace torch_reduce {

/// The workers of one run, and the devices that they use.
class Crew {
 public:
  /// Throws Error if a device is not there.
  Crew(Machine& machine, const Options& options, std::stop_token stop);

  [[nodiscard]] const Site& site() const { return machine_.site(); }
  [[nodiscard]] const std::stop_token& stop() const { return stop_; }
  [[nodiscard]] NativeClient& native() { return native_; }
  [[nodiscard]] Toolkit tools() { return {native_, site().store()}; }

  /// Of the interpreter under test. It starts at the first call, unless a compiler needs it.
  ForkServer& server();
  /// One of its workers, after the setup file.
  [[nodiscard]] std::unique_ptr<Worker> start_python_worker();
  /// Moves the native workers into Python, where the setup file defines its ops.
  void use_setup_ops();
  /// Does that if the program needs it, and if the setup file is meant for this PyTorch.
  void prepare_for(const Program& program);

  /// The one that the user named, or the default.
  [[nodiscard]] const std::string& device() const { return device_; }
  /// Empty if it is the same.
  [[nodiscard]] const std::string& reference_device() const { return reference_device_; }
  /// Whether both LibTorch and the interpreter under test can use a GPU.
  [[nodiscard]] bool has_cuda();

 private:
  std::string usual_name(const std::string& device);

  Machine& machine_;
  std::string python_;  // Empty for the installation's own.
  fs::path setup_;
  std::stop_token stop_;
  ForkServer* server_ = nullptr;
  NativeClient native_;
  bool has_setup_ops_ = false;
  std::string device_;
  std::string reference_device_;
};

}  // namespace torch_reduce
