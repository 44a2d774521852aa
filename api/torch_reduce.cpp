#include "torch_reduce/torch_reduce.h"

#include "driver/run.h"
#include "report/reports.h"
#include "support/json.h"

namespace torch_reduce {

struct Workers {
  Workers(const fs::path& cache, bool lasting_cache) : servers(cache, lasting_cache) {}

  ServerPool servers;
  std::mutex in_use;
};

namespace {

Result with_servers(const Options& options, const std::function<Result(ServerPool&)>& work) {
  const auto workers =
      options.workers ? options.workers : make_workers(options.cache, options.lasting_cache);
  const std::scoped_lock lock(workers->in_use);
  // The tensors of an earlier call.
  workers->servers.workspace().store().keep_only({});
  return work(workers->servers);
}

}  // namespace

std::shared_ptr<Workers> make_workers(const std::filesystem::path& cache) {
  return make_workers(cache, /*lasting_cache=*/true);
}

std::shared_ptr<Workers> make_workers(const std::filesystem::path& cache, bool lasting_cache) {
  return std::make_shared<Workers>(cache, lasting_cache);
}

Result check(const Options& options) {
  return with_servers(options,
                      [&](ServerPool& servers) { return run_check(servers, options, false); });
}

Result explain(const Options& options) {
  return with_servers(options,
                      [&](ServerPool& servers) { return run_check(servers, options, true); });
}

Result reduce(const Options& options) {
  return with_servers(options,
                      [&](ServerPool& servers) { return run_reduction(servers, options); });
}

void write_reports(const std::filesystem::path& folder) {
  write_report_files(read_result(folder), folder, Installation::find());
}

std::string version() {
  return TORCH_REDUCE_VERSION;
}

}  // namespace torch_reduce
