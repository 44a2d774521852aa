#include "driver/tidying.h"

#include "driver/pipeline.h"
#include "driver/source_route.h"
#include "graph/python/printer.h"
#include "oracles/backend.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

constexpr int64_t kMostLinesOfReproducer = 40;
/// No graph pass has shortened the text of a kernel or a class.
constexpr int64_t kMostLinesWithSource = 20;

/// What the pipeline makes of that command, in a folder that nobody sees. Throws Stopped.
Reproducer reduced_as_source(RunContext context, const InitialCheck& check, FaultyCommand command) {
  command.fault.place.ranks = 1;  // The reproducer at hand needs only one process.
  context.options.setup.clear();  // A reproducer runs it by itself.
  const TemporaryFolder scratch(context.workspace().scratch());
  const RunFolder folder(scratch.path());
  SourceRoute route(context, check, command);
  return Pipeline(route, folder, context.monitor,
                  {[] { return Json::object(); }, [](auto&, auto&) {}})
      .reduce();
}

}  // namespace

Reproducer tidy(const RunContext& context, const InitialCheck& check, Reproducer reproducer,
                const std::optional<FaultyCommand>& command, GraphSession& graphs,
                const RunFolder& folder) {
  const Options& options = context.options;
  // Source is run once for each check, which would lose a race, or leave it without its loop.
  if (reproducer.verified != true || runs_to_show(reproducer.symptom) > 1) return reproducer;
  const int64_t lines = count_lines(reproducer.text);
  const bool has_source =
      to_python(reproducer.graph.value(), context.workspace().store()).has_source;
  const bool needs_backend =
      command && !reproducer.companions.empty() && options.setup.empty() && !names_backend(options);
  const bool is_long = lines > (has_source ? kMostLinesWithSource : kMostLinesOfReproducer);
  if (!needs_backend && !(is_long && Backend::named(check.target.backend).uses_dynamo))
    return reproducer;

  // On a GPU this can take minutes, which nobody has to wait for.
  context.monitor.notify(fs::proximate(folder.path() / "repro.py").string() +
                         " shows the fault. Source passes now try to shorten it.");
  graphs.end_workers();
  FaultyCommand own{{"python", "repro.py"}, folder.path(), {.symptom = reproducer.symptom}};
  // A watched script is at another stage when it raises.
  if (auto& raised = own.fault.symptom.raised) raised->stage = Raised::Stage::unknown;
  Reproducer better;
  try {
    better = reduced_as_source(context, check, needs_backend ? *command : own);
  } catch (const Error& problem) {
    if (problem.cause() == Cause::cannot_write) throw;
    context.monitor.log(std::string("Source passes could not shorten the reproducer: ") +
                        problem.what());
  }
  const int64_t most_lines = needs_backend ? std::max(lines, kMostLinesOfReproducer) : lines - 1;
  if (better.verified != true || !better.libraries.empty() ||
      count_lines(better.text) > most_lines || (needs_backend && better.exposure.reads_folder)) {
    return reproducer;
  }
  folder.publish([&](const fs::path& staging) { write_file(staging / "repro.py", better.text); });
  reproducer.text = better.text;
  reproducer.symptom = better.symptom;
  reproducer.exposure = better.exposure;
  reproducer.exposure.reads_folder = false;  // What it reads lies beside it.
  if (needs_backend) reproducer.companions.clear();
  return reproducer;
}

}  // namespace torch_reduce
