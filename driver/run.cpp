#include "driver/run.h"

#include "driver/graph_route.h"
#include "driver/original.h"
#include "driver/pipeline.h"
#include "driver/result.h"
#include "driver/source_route.h"
#include "followups/releases/releases.h"
#include "report/reports.h"

namespace torch_reduce {
namespace {

Start resumed_start(const RunContext& context, const Json& saved) {
  context.monitor.add_cost(saved.at("checks"), Seconds(saved.at("seconds").get<double>()));
  Start start{saved.at("check"), context.options.pythons};
  if (saved.at("form") == "graph") start.check.target = target_of(context.options);
  return start;
}

/// Takes the route of the saved run, or else of the cheapest form that keeps the fault.
Reduction reduce_start(const RunContext& context, Start& start, const Json& saved,
                       const RunFolder& folder, Reporter reporter) {
  const auto users = saved_command(folder);
  const bool is_graph =
      saved.is_null() ? start.check.failing.has_value() : saved.at("form") == "graph";
  reporter.saved_run = [&] {
    const Cost cost = context.monitor.cost();
    // A graph's backend may be the program's own, which its source names by itself.
    const Target target = is_graph ? start.check.target : target_of(context.options);
    return Json{{"options", saved_options(context.options, target, start.check.device)},
                {"check", start.check},
                {"checks", cost.checks},
                {"seconds", cost.seconds}};
  };
  const auto take = [&](auto&& route) {
    return Pipeline(route, folder, context.monitor, reporter).run(saved, context.options.explain);
  };
  if (is_graph) {
    if (!start.graphs) start.graphs = std::make_unique<GraphSession>(context, users.has_value());
    return take(GraphRoute(context, *start.graphs, start.check, start.command));
  }
  if (start.graphs) start.graphs->end_workers();
  if (start.command) return take(SourceRoute(context, start.check, *start.command));
  return take(SourceRoute(context, start.check,
                          {users.value_or(UsersCommand{}).command.arguments, saved.at("folder")}));
}

/// The first difference, the search, the reproducer and its cause, then a workaround and the
/// releases. `saved` is null for a new run.
Result run(RunContext context, const RunFolder& folder, const Json& saved) {
  const auto& [servers, monitor, options] = context;
  const bool is_new = saved.is_null();
  const Json earlier = is_new ? Json() : folder.load_result();
  // A saved range must not keep a run from resuming without a network.
  if (!options.versions.empty() && (is_new || options.named.contains("versions"))) {
    monitor.attempt([&] { require_releases(context); });
  }
  Start start = is_new ? check_input(context, Goal::reduction) : resumed_start(context, saved);
  context.options.pythons = start.pythons;

  Findings findings{.check = start.check, .earlier_excerpt = saved_excerpt(earlier)};
  const auto as_of_now = [&](Status status) -> const Findings& {
    findings.status = status;
    findings.cost = monitor.cost();
    findings.log = monitor.log();
    return findings;
  };
  const auto take = [&](const Reduction& reduction) {
    findings.reduction = reduction;
    if (reduction.reproducer) findings.workarounds = workarounds_in(earlier, reduction.pytorch);
  };
  const auto write = [&](Status status, const fs::path& staging) {
    write_results(to_result(as_of_now(status)), staging, context.workspace().installation());
  };
  const auto publish = [&](Status status) {
    folder.publish([&](const fs::path& staging) { write(status, staging); });
  };

  if (is_new && !start.check.failing && !start.command) {
    if (start.check.outcome && RunFolder::can_resume(folder.path())) {
      findings.check.notes.emplace_back(
          "The folder's reproducer and reports are those of an earlier run.");
    }
    if (start.check.outcome) publish(monitor.status());
    return result_from(as_of_now(monitor.status()), folder.path());
  }
  monitor.attempt([&] {
    if (is_new) save_original(context, start, folder);
    const auto write_checkpoint = [&](const Reduction& so_far, const fs::path& staging) {
      take(so_far);
      write(Status::running, staging);
    };
    take(reduce_start(context, start, saved, folder, {.write = write_checkpoint}));
  });
  const auto& reproducer = findings.reduction.reproducer;
  if (!reproducer) return result_from(as_of_now(monitor.status()), folder.path());

  const Original original = load_original(context, start, folder);
  if (monitor.status() == Status::finished && wants_workarounds(options)) {
    publish(Status::running);
    if (start.graphs) start.graphs->end_workers();
    findings.workarounds = find_workarounds(context, findings, original, folder);
  }
  publish(monitor.status());
  if (monitor.status() == Status::finished) folder.keep_new_files();
  if (monitor.status() == Status::finished && !options.versions.empty()) {
    // Source may read the files of the command's folder, and a graph's may be tidied from it.
    const bool may_be_source =
        original.command && (!reproducer->graph || reproducer->companions.empty());
    findings.releases =
        find_releases(context, findings.reduction, folder.path(),
                      original.surroundings(may_be_source ? original.command->command.folder : ""));
    publish(monitor.status());
  }
  return result_from(as_of_now(monitor.status()), folder.path());
}

Result run(ServerPool& servers, const Options& options, const RunFolder& folder,
           const Json& saved) {
  Monitor monitor(options);
  return run({servers, monitor, options}, folder, saved);
}

}  // namespace

Result run_reduction(ServerPool& servers, const Options& given) {
  if (!fs::is_directory(given.source)) {
    const Options options = checked(given);
    const RunFolder folder(options.output);
    folder.require_not_written({options.source, options.inputs});
    return run(servers, options, folder, nullptr);
  }
  if (!RunFolder::holds_run(given.source)) {
    throw Error(given.source.string() +
                " is a folder, but not that of an earlier run. For a "
                "folder of models, use torch-reduce batch.");
  }
  RunFolder folder(given.source);
  const Json saved = folder.resume();
  return run(servers, checked(resumed_options(given, saved.at("options"), folder.path())), folder,
             saved);
}

Result run_check(ServerPool& servers, const Options& given, bool explains) {
  Options options = checked(given);
  // A verdict takes one check at a time, and on a GPU each idle worker would cost a context.
  if (!explains) options.jobs = 1;
  if (fs::is_directory(options.source)) {
    throw Error(options.source.string() + " is a folder. Give the model.pt and inputs.pt in it.");
  }
  Monitor monitor(options);
  RunContext context{servers, monitor, options};
  const Start start = check_input(context, explains ? Goal::explanation : Goal::verdict);
  context.options.pythons = start.pythons;
  Reduction reduction;
  const auto explain = [&](auto&& route) {
    const auto first = route.first();
    monitor.announce("explaining");
    route.explain(first, reduction.explanation);
  };
  monitor.attempt([&] {
    if (explains && start.check.failing) {
      explain(GraphRoute(context, *start.graphs, start.check, start.command));
    } else if (explains && start.command) {
      explain(SourceRoute(context, start.check, *start.command));
    }
  });
  if (!options.versions.empty()) {
    reduction.notes.emplace_back("--versions needs a reproducer, so only a reduction uses it.");
  }
  return result_from(
      {monitor.status(), start.check, reduction, {}, {}, monitor.cost(), monitor.log()}, {});
}

}  // namespace torch_reduce
