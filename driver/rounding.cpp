#include "driver/rounding.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "followups/workarounds/remedies.h"
#include "oracles/backend.h"
#include "oracles/candidate_text.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

/// Errors add up by chance, so the share that is left must be well below what would just do.
constexpr double kMarginOfShare = 4;
constexpr double kStepOfShare = 10;

bool is_only_rounding(const std::optional<Outcome>& outcome) {
  if (!outcome) return false;
  if (outcome->verdict == Verdict::noise) return outcome->errors.difference > 0;
  return !outcome->symptoms.empty() && outcome->symptoms.front().is_rounding;
}

/// The whole graph in which the program has differed.
std::optional<Subject> captured_subject(const RunContext& context, Start& start) {
  const Watched& run = start.program.run;
  auto calls = run.fault ? run.captures : run.surveys;
  if (!run.fault) std::erase_if(calls, [](auto& call) { return !call.is_first_noise; });
  if (calls.empty()) return std::nullopt;
  if (!start.graphs) start.graphs = std::make_unique<GraphSession>(context, /*of_program=*/true);
  return GraphJudge(context, *start.graphs, false).subject_of(calls.front(), false);
}

/// Each dtype draws other numbers. Throws Error for other random ops.
Graph without_dropout(Graph graph) {
  for (Call& call : graph.calls) {
    if (!call.op->random) continue;
    const auto& parameters = call.op->parameters;
    const char* name = contains(call.op->name, "dropout") ? "p" : "dropout_p";
    const auto rate = std::ranges::find(parameters, name, &Parameter::name);
    if (rate == parameters.end()) throw Error(call.op->base_name() + " draws random numbers");
    call.arguments[rate - parameters.begin()] = {0.0};
  }
  return graph;
}

/// Tries changes on the whole graph, the smallest first.
class RemedySearch {
 public:
  RemedySearch(const RunContext& context, GraphSession& session, Subject subject,
               Rounding& rounding)
      : context_(context), session_(session), subject_(std::move(subject)), rounding_(rounding) {
    subject_.target.times = true;
  }

  void run() {
    const Graph& graph = subject_.graph;
    const Target& target = subject_.target;
    const bool drops_cast = std::ranges::any_of(
        rounding_.rows, [](const RoundingRow& row) { return !row.dropped_cast.empty(); });
    if (!target.has_tolerance() && !drops_cast) return;
    context_.monitor.announce("finding a workaround");
    const Outcome before = session_.checker().check(graph, target);
    if (before.verdict == Verdict::match) return;
    rounding_.workarounds.speeds = {before.subject_seconds, before.reference_seconds,
                                    "one call of the graph"};
    const bool is_inductor = target.backend == "inductor";
    if (!target.has_tolerance()) {
      if (is_inductor) helps(precision_casts_remedy());
      return;
    }
    if (device_type(device_of(graph)) == "cuda" && helps(tf32_remedy())) return;
    double left = 1 / (kMarginOfShare * std::pow(excess_in(before), 2));
    if (helps_in_float32(1 - left, graph.op_count() / 4)) return;
    if (is_inductor && helps(precision_casts_remedy())) return;
    for (const double share : {1 - left, 1 - (left / kStepOfShare), 2.0}) {
      if (helps_in_float32(share, graph.op_count())) return;
    }
  }

 private:
  /// How many times the tolerance the worst element is off.
  [[nodiscard]] double excess_in(const Outcome& outcome) const {
    if (outcome.symptoms.empty()) return 1;
    const Difference difference = outcome.symptoms[0].difference.value_or(Difference{});
    const double expected = std::strtod(difference.expected.c_str(), nullptr);
    const double error = std::abs(std::strtod(difference.actual.c_str(), nullptr) - expected);
    const Target& target = subject_.target;
    return std::fmax(
        1, error / (target.atol.value_or(0) + (target.rtol.value_or(0) * std::abs(expected))));
  }

  bool helps_in_float32(double share, int64_t most_ops) {
    const Graph& graph = subject_.graph;
    const auto modules = modules_with_share(graph, rounding_.rows, share);
    const auto is_changed = [&](const Call& call) {
      return !call.makes_input && std::ranges::any_of(modules, [&](const std::string& module) {
        return lies_in(call.origin.module, module);
      });
    };
    if (modules.empty() || std::ranges::count_if(graph.calls, is_changed) > most_ops ||
        !tried_.insert(modules).second) {
      return false;
    }
    const auto wide = session_.workers().eager().typed(in_float32(graph, modules));
    return wide && helps(float32_remedy(modules, context_.workspace().installation()), *wide);
  }

  bool helps(const Remedy& setting) {
    Graph graph = subject_.graph;
    graph.settings.push_back({Setting::Scope::statement, setting.change, setting.header});
    return helps(setting, graph);
  }

  bool helps(const Remedy& remedy, const Graph& changed) {
    const Outcome outcome = session_.checker().check(changed, subject_.target);
    Workarounds& found = rounding_.workarounds;
    if (outcome.verdict != Verdict::match) {
      found.tried.push_back(remedy.change + (outcome.verdict < Verdict::invalid
                                                 ? ": the difference stays"
                                                 : ": it cannot be checked"));
      return false;
    }
    rounding_.remedy = remedy;
    Workaround& workaround = found.ranked.emplace_back(as_workaround(remedy));
    workaround.proven_on = Workaround::Proof::model;
    workaround.seconds = outcome.subject_seconds;
    return true;
  }

  const RunContext& context_;
  GraphSession& session_;
  Subject subject_;
  Rounding& rounding_;
  std::set<std::vector<std::string>> tried_;
};

void find_rounding(const RunContext& context, Start& start) {
  auto subject = start.subject ? start.subject : captured_subject(context, start);
  if (!subject) return;
  context.monitor.announce("tracing the rounding");
  GraphSession& session = *start.graphs;
  session.checker_for(subject->graph);
  const Target target{.backend = subject->target.backend};
  const auto measure = [&](const Graph& exposed, const RoundingRequest& request) {
    return session.compiler()->measure_rounding(exposed, target, request, context.monitor.stop());
  };
  start.check.rounding.rows =
      rounding_rows(without_dropout(subject->graph), Backend::named(target.backend).compiles,
                    session.workers().tools(), measure);
  if (wants_workarounds(context.options)) {
    RemedySearch(context, session, *subject, start.check.rounding).run();
  }
}

}  // namespace

void explain_rounding(const RunContext& context, Start& start) {
  const Options& options = context.options;
  if (!is_only_rounding(start.check.outcome) || checks_ops(options) || has_own_oracle(options)) {
    return;
  }
  try {
    find_rounding(context, start);
  } catch (const Error& problem) {
    start.check.notes.push_back(
        context.monitor.note_on("The rounding could not be traced to its ops", problem));
  }
}

}  // namespace torch_reduce
