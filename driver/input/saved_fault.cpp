#include "driver/input/saved_fault.h"

#include <fmt/format.h>

#include "support/error.h"
#include "support/json.h"

namespace torch_reduce {
namespace {

constexpr int kFaultFormat = 1;

}  // namespace

ProgramVerdict load_saved_fault(const fs::path& file, const Store& store) try {
  const fs::path folder = file.parent_path();
  const Json saved = Json::parse(read_file(file));
  if (saved.at("format") > kFaultFormat) {
    throw Error(folder.string() + " was saved by a newer torch-reduce. Upgrade this one.");
  }
  Watched run{.fault = call_fault(saved),
              .captures = captures_in(saved),
              .reasons = saved.at("reasons"),
              .device = saved.at("device"),
              .pytorch = saved.at("pytorch")};
  for (CapturedCall& call : run.captures) {
    // The user's own backend is a file in the folder too.
    if (fs::path(call.backend).has_parent_path()) call.backend = folder / call.backend;
    call.file = folder / call.file;
  }
  for (const auto& [name, bytes] : saved.at("tensors").items()) {
    const fs::path tensor = folder / "tensors" / fs::path(name).filename();
    if (std::error_code missing; bytes != fs::file_size(tensor, missing)) {
      throw Error(tensor.string() + " is missing or cut short. Copy the whole folder again.");
    }
    share_file(tensor, store.path(tensor.filename()));
  }
  return {.run = std::move(run)};
} catch (const Json::exception& problem) {
  throw Error(fmt::format("{} is damaged: {}", file.string(), problem.what()));
}

}  // namespace torch_reduce
