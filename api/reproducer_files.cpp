#include "api/reproducer_files.h"

#include <algorithm>

#include "api/options.h"
#include "support/error.h"

namespace torch_reduce {
namespace {

void require_one_call(const Program& program) {
  if (program.steps.exist()) throw Error("its fault takes more than one call");
}

}  // namespace

ReproducerStyle style_for(const Options& options) {
  return {.setup = options.setup, .timeout = options.timeout.value_or(kDefaultTimeout)};
}

std::string write_reproducer_files(const Failing& failing, const Target& target,
                                   const ReproducerStyle& style, const fs::path& file, Crew& crew) {
  const auto folder = file.parent_path();
  const auto reproducer = write_reproducer(failing, target, style, crew.site());
  if (!reproducer.saved.empty()) crew.eager().save_bases(reproducer.saved, folder / style.data);
  for (const auto& companion : companion_files(style.setup, target.backend)) {
    write_file(folder / companion.filename(), read_file(companion));
  }
  write_file(file, reproducer.text);
  return reproducer.text;
}

void write_model_files(const Program& program, const fs::path& folder, Crew& crew) {
  const auto kept =
      std::ranges::find_if(program.calls, [](auto& call) { return call.op->is_kept(); });
  if (kept != program.calls.end()) throw Error("it keeps a call of " + kept->op->base_name());
  require_one_call(program);
  crew.eager().save_inputs(program, folder / "inputs.pt");
  crew.eager().save_torchscript(program, folder / "model.pt");
}

void write_exported_files(const Program& program, const fs::path& folder, Crew& crew) {
  require_one_call(program);
  crew.save_exported(program, folder / "model.pt2");
  if (!fs::exists(folder / "inputs.pt")) crew.eager().save_inputs(program, folder / "inputs.pt");
}

}  // namespace torch_reduce
