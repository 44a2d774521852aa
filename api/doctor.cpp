#include <fmt/format.h>

#include "support/error.h"
#include "support/text.h"
#include "torch_reduce/torch_reduce.h"
#include "workers/native_client.h"

namespace torch_reduce {
namespace {

std::string native_state(const Site& site) {
  try {
    const auto machine = NativeClient(site, {}).describe("");
    return fmt::format("{}, {}", machine.version, machine.has_cuda ? "with CUDA" : "CPU only");
  } catch (const Error& problem) {
    return fmt::format("missing: {}", problem.what());
  }
}

}  // namespace

std::string doctor(const std::vector<std::string>& pythons) {
  const Site site;
  auto text = fmt::format("{:<19}{}\n{:<19}{}\n", "torch-reduce", version(), "LibTorch",
                          native_state(site));
  for (const auto& python : pythons.empty() ? std::vector{site.installation().python} : pythons) {
    const auto run =
        run_command(site.python_command(python, "doctor", {}), site.scratch(), Seconds(600), {});
    if (!run.succeeded()) {
      throw Error(fmt::format("cannot run {}: {}", python, last_lines(run.output, 1)));
    }
    text += "\n" + run.output;
  }
  return text;
}

}  // namespace torch_reduce
