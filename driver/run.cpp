#include "driver/run.h"

#include "driver/graph_route.h"
#include "driver/original.h"
#include "driver/pipeline.h"
#include "driver/result.h"
#include "driver/rounding.h"
#include "driver/source_route.h"
#include "followups/releases/releases.h"
#include "followups/workarounds/ahead.h"
#include "report/reports.h"
#include "report/rounding_report.h"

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
    const auto compiling = checks_ops(context.options) ? std::nullopt : start.command;
    return take(GraphRoute(context, *start.graphs, start.check, compiling));
  }
  if (start.graphs) start.graphs->end_workers();
  if (start.command) return take(SourceRoute(context, start.check, *start.command));
  return take(SourceRoute(context, start.check,
                          {users.value_or(UsersCommand{}).command.arguments, saved.at("folder")}));
}

/// Adds what the clock knows to the findings, and hands them out.
class Publisher {
 public:
  Publisher(const RunContext& context, const RunFolder& folder)
      : context_(context), folder_(folder) {}

  void write(const Findings& findings, Status status, const fs::path& staging) const {
    write_results(to_result(stamped(findings, status)), staging,
                  context_.workspace().installation());
  }
  void publish(const Findings& findings, Status status) const {
    folder_.publish([&](const fs::path& staging) { write(findings, status, staging); });
  }
  /// For a verdict that leads to no reproducer. The files of an earlier reduction stay.
  void publish_verdict(Findings& findings) const {
    const Json earlier = folder_.load_result();
    if (RunFolder::can_resume(folder_.path())) {
      findings.check.notes.emplace_back(
          "The folder's reproducer and reports are those of an earlier run.");
    } else if (!findings.check.rounding.rows.empty()) {
      findings.reduction.explained_files = {"report.html"};
      const auto page = noise_page(to_result(findings), context_.workspace().installation());
      folder_.publish([&](const fs::path& staging) { write_file(staging / "report.html", page); });
    } else if (!earlier.is_null() && !earlier.at("rounding").empty()) {
      fs::remove(folder_.path() / "report.html");
    }
    publish(findings, context_.monitor.status());
  }
  [[nodiscard]] Result result(const Findings& findings) const {
    return result_from(stamped(findings, context_.monitor.status()), folder_.path());
  }

 private:
  [[nodiscard]] Findings stamped(Findings findings, Status status) const {
    findings.status = status;
    findings.cost = context_.monitor.cost();
    findings.log = context_.monitor.log();
    return findings;
  }

  const RunContext& context_;
  const RunFolder& folder_;
};

/// Source may read the files of the command's folder, and a graph's may be tidied from it.
Surroundings surroundings_of(const Reproducer& reproducer, const Original& original) {
  const bool may_be_source =
      original.command && (!reproducer.graph || reproducer.companions.empty());
  return original.surroundings(may_be_source ? original.command->command.folder : "");
}

/// docs/architecture.md has the picture. `saved` is null for a new run.
Result run(ServerPool& servers, const Options& options, const RunFolder& folder,
           const Json& saved) {
  Monitor monitor(options);
  RunContext context{servers, monitor, options};
  const Publisher publisher(context, folder);
  const bool is_new = saved.is_null();
  const Json earlier = is_new ? Json() : folder.load_result();
  // A saved range must not keep a run from resuming without a network.
  if (!options.versions.empty() && (is_new || options.named.contains("versions"))) {
    monitor.attempt([&] { require_releases(context); });
  }

  // The first difference, in the cheapest form that keeps it.
  Start start = is_new ? check_input(context, Goal::reduction) : resumed_start(context, saved);
  context.options.pythons = start.pythons;
  if (is_new && options.explain) monitor.attempt([&] { explain_rounding(context, start); });
  Findings findings{.check = start.check, .earlier_excerpt = saved_excerpt(earlier)};
  if (is_new && !start.check.failing && (!start.command || checks_ops(options))) {
    if (!start.check.outcome) return publisher.result(findings);
    // An eager op's workaround needs no reproducer.
    if (start.command && wants_workarounds(options) && !RunFolder::can_resume(folder.path())) {
      save_original(context, start, folder);
      const Original original = load_original(context, start, folder);
      findings.workarounds = publish_workarounds(
          find_workarounds(context, findings, original, folder.path()), {}, original, folder);
    }
    publisher.publish_verdict(findings);
    return publisher.result(findings);
  }

  // The search, the reproducer and its triggers.
  const auto checkpoint = [&](const Reduction& so_far, const fs::path& staging) {
    findings.reduction = so_far;
    findings.workarounds = workarounds_in(earlier, so_far.pytorch);
    publisher.write(findings, Status::running, staging);
  };
  Original original;
  WorkaroundsAhead ahead(context, original, folder.path());
  monitor.attempt([&] {
    if (is_new) save_original(context, start, folder);
    original = load_original(context, start, folder);
    if (wants_workarounds(options)) start_proof(context, start.check, original);
    const auto on_explaining = [&](const Reduction& likely, std::shared_future<Explanation> cause) {
      ahead.start({.check = findings.check, .reduction = likely}, std::move(cause));
    };
    findings.reduction = reduce_start(context, start, saved, folder,
                                      {.write = checkpoint, .on_explaining = on_explaining});
  });
  const auto& reproducer = findings.reduction.reproducer;
  if (!reproducer) return publisher.result(findings);

  // A workaround.
  if (monitor.status() == Status::finished && wants_workarounds(options)) {
    publisher.publish(findings, Status::running);
    if (start.graphs) start.graphs->end_workers();
    findings.workarounds =
        publish_workarounds(ahead.finish(findings), findings.workarounds, original, folder);
  }
  publisher.publish(findings, monitor.status());
  if (monitor.status() != Status::finished) return publisher.result(findings);
  folder.keep_new_files();

  // The releases.
  if (!options.versions.empty()) {
    findings.releases = find_releases(context, findings.reduction, folder.path(),
                                      surroundings_of(*reproducer, original));
    publisher.publish(findings, monitor.status());
  }
  return publisher.result(findings);
}

}  // namespace

Result run_reduction(ServerPool& servers, const Options& given) {
  if (!fs::is_directory(given.source) || is_saved_fault(given.source)) {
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
  if (fs::is_directory(options.source)) {
    throw Error(options.source.string() + " is a folder. Give the model.pt and inputs.pt in it.");
  }
  Monitor monitor(options);
  RunContext context{servers, monitor, options};
  Start start = check_input(context, explains ? Goal::explanation : Goal::verdict);
  context.options.pythons = start.pythons;
  Reduction reduction;
  const auto explain = [&](auto&& route) {
    const auto first = route.first();
    monitor.announce("explaining");
    route.explain(first, reduction.explanation, [](const Explanation&) {});
  };
  monitor.attempt([&] {
    if (explains) explain_rounding(context, start);
    if (explains && start.check.failing) {
      explain(GraphRoute(context, *start.graphs, start.check, start.command));
    } else if (explains && start.command && !checks_ops(options)) {
      explain(SourceRoute(context, start.check, *start.command));
    }
  });
  if (!options.versions.empty()) {
    reduction.notes.emplace_back("--versions needs a reproducer, so only a reduction uses it.");
  }
  Findings findings{monitor.status(), start.check,  reduction, {}, {},
                    monitor.cost(),   monitor.log()};
  if (start.check.rounding.rows.empty() || start.check.failing ||
      !options.named.contains("output")) {
    return result_from(findings, {});
  }
  const RunFolder folder(options.output);
  const Publisher publisher(context, folder);
  publisher.publish_verdict(findings);
  return publisher.result(findings);
}

}  // namespace torch_reduce
