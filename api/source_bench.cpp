#include "api/source_bench.h"

#include <fmt/format.h>

#include <algorithm>

#include "api/options.h"
#include "minifier/source/triggers.h"
#include "oracles/backend.h"
#include "support/resources.h"
#include "support/text.h"

namespace torch_reduce {

ForkServer& server_for_source(const SourceContext& context) {
  const auto& pythons = context.options.pythons;
  ForkServer& server = context.machine.server_for(pythons.empty() ? "" : pythons.front(),
                                                  context.findings.device, context.monitor.stop());
  context.findings.pytorch = server.greeting(context.monitor.stop()).version;
  return server;
}

SourceSetting setting_for(const SourceContext& context, const Surroundings& surroundings,
                          const fs::path& setup) {
  const Options& options = context.options;
  const int64_t memory = Resources::of_this_process().total_bytes;
  return {.surroundings = surroundings,
          .isolation = Isolation::for_edits(context.machine.site(), options.unconfined),
          .setup = setup,
          .seed = options.seed,
          .rtol = options.rtol,
          .atol = options.atol,
          .seconds = options.timeout.value_or(kDefaultTimeout),
          .memory = memory / 4 * 3};
}

int jobs_for_source(const SourceContext& context) {
  // The program's tensors, their clones, and those in fp64.
  constexpr int64_t kBytesPerElement = 16;
  const int64_t bytes = context.findings.before.elements * kBytesPerElement;
  return context.machine
      .capacity(context.findings.device, context.options.jobs, bytes, context.monitor.stop())
      .jobs;
}

SourceBench::SourceBench(const SourceContext& context, const Surroundings& surroundings,
                         const fs::path& setup, SourceEvents events)
    : context_(context),
      server_(server_for_source(context)),
      oracle_(context.machine.site(), server_, setting_for(context, surroundings, setup)),
      checker_(jobs_for_source(context), context.monitor.stop(),
               to_text({context.findings.pytorch, context.options.timeout,
                        setup.empty() ? "" : digest(read_file(setup))})),
      reducer_(make_reducer(std::move(events))) {}

SourceReducer SourceBench::make_reducer(SourceEvents events) {
  announce("starting", false);
  const Json passes = oracle_.ask("passes", Json::object(), context_.monitor.stop());
  events.on_phase = [this](std::string_view phase) { announce(phase, false); };
  events.on_failure = [this](const std::string& problem) {
    context_.findings.why_unchecked = first_line(problem);
  };
  return {oracle_, checker_, passes.at("names"), context_.monitor.stop(), std::move(events)};
}

void SourceBench::announce(std::string_view phase, bool is_milestone) {
  const int64_t runs = oracle_.compiled_runs();
  context_.monitor.add_cost(runs - std::exchange(counted_runs_, runs), {});
  phase_ = std::string(phase);
  context_.monitor.announce(phase_, is_milestone);
}

void SourceBench::set_limits_by(const FailingSource& checked) {
  const bool limits_time = !context_.options.timeout && checked.symptom.kind != Kind::hang;
  oracle_.set_limits_by(checked.program, limits_time);
}

std::pair<FailingSource, int64_t> SourceBench::start(const SourceOrigin& origin) {
  announce("gathering the source", true);
  const Options& options = context_.options;
  const auto& [place, symptom, subject, location] = origin.fault;
  const bool replaces_backend =
      names_backend(options) && Backend::named(options.backend).companion.empty();
  const Json command = {{"words", origin.command},
                        {"test", place.test},
                        {"backend", replaces_backend ? options.backend : ""},
                        {"calls", place.call},
                        {"is_cut", options.max_calls > 0}};
  try {
    const Json gathered = oracle_.ask("gather", command, context_.monitor.stop());
    FailingSource first = reducer_.first_with_fault(gathered.at("sources"), symptom);
    set_limits_by(first);
    return {std::move(first), gathered.at("lines")};
  } catch (const Error& problem) {
    throw Error(fmt::format("the program fails, but neither a capture nor its source keeps the "
                            "fault. In {}: {}. As one file in one process: {}.",
                            in_words(place), symptom.message, problem.what()),
                problem.cause());
  }
}

Outcome SourceBench::confirm(const FailingSource& saved) {
  announce("confirming the fault", true);
  Outcome outcome = oracle_.check(saved.program, context_.monitor.stop());
  set_limits_by(saved);
  return outcome;
}

void SourceBench::explain(const FailingSource& failing) {
  announce("explaining", true);
  explain_source(failing, oracle_, checker_, context_.monitor.stop(),
                 context_.findings.explanation);
  announce("explaining", false);
}

std::string SourceBench::environment() {
  const auto worker = server_.start_worker({}, {}, ForkServer::Use::forks);
  const Reply reply = worker->ask({{"task", "environment"}}, Seconds(120), context_.monitor.stop());
  return reply.end == Reply::End::answered ? reply.message.value("text", "") : "";
}

}  // namespace torch_reduce
