#include "torch_reduce/torch_reduce.h"

#include "api/reduction.h"
#include "report/reports.h"
#include "support/json.h"

namespace torch_reduce {
namespace {

Result on_machine(const Options& options, const std::function<Result(Machine&)>& work) {
  const auto workers =
      options.workers ? options.workers : make_workers(options.cache, options.lasting_cache);
  const std::scoped_lock lock(workers->in_use);
  // The tensors of an earlier call.
  workers->machine.site().store().keep_only({});
  return work(workers->machine);
}

}  // namespace

std::shared_ptr<Workers> make_workers(const std::filesystem::path& cache) {
  return make_workers(cache, /*lasting_cache=*/true);
}

std::shared_ptr<Workers> make_workers(const std::filesystem::path& cache, bool lasting_cache) {
  return std::make_shared<Workers>(cache, lasting_cache);
}

Result check(const Options& options) {
  return on_machine(options, [&](Machine& machine) { return examine_on(machine, options, false); });
}

Result explain(const Options& options) {
  return on_machine(options, [&](Machine& machine) { return examine_on(machine, options, true); });
}

Result reduce(const Options& options) {
  return on_machine(options, [&](Machine& machine) { return reduce_on(machine, options); });
}

void write_reports(const std::filesystem::path& folder) {
  write_report_files(read_result(folder), folder, Installation::find());
}

std::string version() {
  return TORCH_REDUCE_VERSION;
}

}  // namespace torch_reduce
