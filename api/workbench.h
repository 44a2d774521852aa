#pragma once

#include <memory>

#include "api/machine.h"
#include "oracles/compiler_oracle.h"
#include "report/reproducer.h"
#include "torch_reduce/torch_reduce.h"
#include "workers/native_client.h"

namespace torch_reduce {

/// The workers and the oracle that one run's options call for.
class Workbench {
 public:
  /// Settles the device. Throws Error if it is not there.
  Workbench(Machine& machine, Options options, std::stop_token stop);

  /// With the device filled in.
  [[nodiscard]] const Options& options() const { return options_; }
  [[nodiscard]] Machine& machine() const { return machine_; }
  [[nodiscard]] const Site& site() const { return machine_.site(); }
  [[nodiscard]] const std::stop_token& stop() const { return stop_; }
  [[nodiscard]] NativeClient& native() { return native_; }
  [[nodiscard]] Toolkit tools() { return {native_, site().store()}; }
  [[nodiscard]] Oracle& oracle() { return own_oracle_ ? *own_oracle_ : *compiler_oracle_; }
  [[nodiscard]] bool has_own_oracle() const { return own_oracle_ != nullptr; }
  [[nodiscard]] CompilerOracle& compiler_oracle() { return *compiler_oracle_; }

  /// The interpreter under test.
  [[nodiscard]] std::string python() const;
  [[nodiscard]] std::string pytorch_version();
  /// The other of CPU and GPU, if it can be tested here; or empty.
  [[nodiscard]] std::string other_device();
  /// Moves the native workers into Python, where the setup file defines its ops.
  void use_setup_ops();
  /// Does that if the program needs it, and if the setup file is meant for this PyTorch.
  void prepare_for(const Program& program);
  /// A worker of the interpreter under test, after the setup file.
  [[nodiscard]] std::unique_ptr<Worker> start_python_worker();
  /// Tests what a script or a captured model turns out to do.
  void adopt(const std::string& backend, const std::string& device, bool grad);
  /// Whether the user named the device.
  [[nodiscard]] bool has_chosen_device() const { return has_chosen_device_; }

  [[nodiscard]] ReproducerStyle reproducer_style() const;
  /// Writes the reproducer under that name, with the files that it needs. Returns its text.
  std::string write_reproducer_files(const Failing& failing, const ReproducerStyle& style,
                                     const fs::path& file);
  /// Writes model.pt and inputs.pt.
  void write_model_files(const Program& program, const fs::path& folder);

 private:
  void settle_devices();

  Machine& machine_;
  Options options_;
  bool has_chosen_device_;
  bool has_setup_ops_ = false;
  std::stop_token stop_;
  ForkServer* server_ = nullptr;  // Null when no Python is needed.
  NativeClient native_;
  std::unique_ptr<CompilerOracle> compiler_oracle_;
  std::unique_ptr<Oracle> own_oracle_;
};

}  // namespace torch_reduce
