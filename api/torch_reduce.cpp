#include "torch_reduce/torch_reduce.h"

#include "api/options.h"
#include "api/reduction.h"
#include "api/session.h"
#include "report/reports.h"
#include "support/error.h"

namespace torch_reduce {
namespace {

Result examine(const Options& given, bool explains) {
  Machine machine(given.cache);
  const Options options = checked(given, machine.site().installation());
  if (fs::is_directory(options.source)) {
    throw Error(options.source.string() + " is a folder. Give the model.pt and inputs.pt in it.");
  }
  Session session(machine, options);
  session.attempt([&] {
    session.open();
    session.diagnose();
    if (explains) session.explain(nullptr);
  });
  return session.result();
}

}  // namespace

Result check(const Options& options) {
  return examine(options, false);
}

Result explain(const Options& options) {
  return examine(options, true);
}

Result reduce(const Options& options) {
  Machine machine(options.cache);
  return reduce_on(machine, options);
}

void write_reports(const std::filesystem::path& folder) {
  write_report_files(read_result(folder), folder, Installation::find());
}

std::string version() {
  return TORCH_REDUCE_VERSION " (for PyTorch " TORCH_REDUCE_TORCH_VERSION ")";
}

}  // namespace torch_reduce
