#include "session/source_session.h"

#include "support/resources.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

/// The program's tensors, their clones, and those in fp64.
constexpr int64_t kBytesPerElement = 16;

SourceSetting setting_for(const RunContext& context, const Surroundings& surroundings,
                          const std::vector<int>& gpus) {
  const Options& options = context.options;
  return {.surroundings = surroundings,
          .isolation = Isolation::for_edits(context.workspace(), options.unconfined),
          .setup = options.setup,
          .seed = options.seed,
          .rtol = options.rtol,
          .atol = options.atol,
          .seconds = timeout_of(options).count(),
          .memory = Resources::of_this_process().total_bytes / 4 * 3,
          .gpus = gpus};
}

}  // namespace

SourceSession::SourceSession(const RunContext& context, const InitialCheck& check,
                             const Surroundings& surroundings)
    : server_(context.servers.server_for(context.python(), check.device, context.monitor.stop())),
      capacity_(ServerPool::capacity(check.device, server_.greeting(context.monitor.stop()).gpus,
                                     context.options, check.size.elements * kBytesPerElement)),
      oracle_(context.workspace(), server_, setting_for(context, surroundings, capacity_.gpus)),
      checker_(
          capacity_.jobs, context.monitor.stop(),
          to_text(
              {server_.greeting(context.monitor.stop()).version, context.options.timeout,
               context.options.setup.empty() ? "" : digest(read_file(context.options.setup))})) {}

void SourceSession::keep_contexts_warm() {
  if (capacity_.jobs >= search::kLeastJobsToSpare && capacity_.has_ample_room()) {
    oracle_.keep_spares();
  }
}

}  // namespace torch_reduce
