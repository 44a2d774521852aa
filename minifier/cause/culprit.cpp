#include "minifier/cause/culprit.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "graph/python/printer.h"
#include "minifier/cause/toolchain.h"
#include "support/error.h"
#include "support/process.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

void add_once(std::vector<std::string>& list, const std::string& item) {
  if (std::ranges::count(list, item) == 0) list.push_back(item);
}

/// The calls that a launch's lines make.
std::vector<size_t> calls_on(const std::vector<std::string>& lines, const Graph& graph) {
  const Names names = name_values(graph);
  std::vector<size_t> calls;
  for (size_t i = graph.first_op(); i < graph.calls.size(); ++i) {
    const std::string statement = last_lines(python_statement(graph.calls[i], graph, names), 1);
    const size_t equals = graph.calls[i].defined().empty() ? 0 : statement.find(" = ") + 3;
    const std::string value = statement.substr(std::min(equals, statement.size()));
    if (std::ranges::any_of(lines, [&](const std::string& line) {
          return line == statement || line == value || line == "return " + value;
        })) {
      calls.push_back(i);
    }
  }
  return calls;
}

class Search {
 public:
  Search(const Graph& graph, Culprit known, Experiment& experiment, const KernelProbe& probe)
      : graph_(graph), culprit_(std::move(known)), experiment_(experiment), probe_(probe) {}

  Culprit run() && {
    try {
      found_ =
          probe_.inspector.inspect(graph_, experiment_.target(), probe_.folder, "", probe_.stop);
      if (culprit_.layer == Layer::decomposition) {
        name_kernel_of_decomposition();
      } else if (!found_.suspects.empty()) {
        blame_launch();
      }
    } catch (const Error& problem) {
      if (problem.cause() == Cause::cannot_write) throw;
      probe_.log(std::string("The generated program could not be inspected: ") + problem.what());
    }
    return std::move(culprit_);
  }

 private:
  void blame_launch() {
    name_kernel();
    // A pass that only leads to other kernels hides a fault just as well as one that makes it.
    const bool is_of_pass = culprit_.layer == Layer::pass;
    if (found_.graph_is_right == false || (is_of_pass && !found_.graph_is_right)) {
      culprit_.layer = Layer::pass;
      if (is_of_pass) return compare_with(graph_, without_pass());
      culprit_.decision = found_.wrong_pass.empty() ? "" : "the pass " + found_.wrong_pass;
      return;
    }
    culprit_.layer = Layer::codegen;
    culprit_.decision.clear();
    if (const auto overwriter = found_.overwriter) {
      culprit_.layer = Layer::scheduler;
      culprit_.decision =
          fmt::format("each kernel is right alone, but {} overwrites {} before {} has read it",
                      found_.launches.at(*overwriter).kernel, found_.overwritten, culprit_.kernel);
      return;
    }
    blame_kernel();
  }

  void blame_kernel() {
    const Symptom& symptom = experiment_.symptom();
    const auto is_made_by = [&](const char* compiler) {
      return !culprit_.script.empty() && contains(culprit_.code, compiler);
    };
    if (is_made_by("cpp_pybinding") && blame_cxx_toolchain(culprit_, symptom, probe_)) return;
    const auto lead = is_made_by("@triton.jit")
                          ? try_triton_builds(culprit_, found_, symptom, probe_)
                          : std::nullopt;
    // Any switch that changes the blocks can hide such a race.
    if (symptom.kind == Kind::nondeterministic && found_.is_in_place && found_.is_gpu &&
        culprit_.sanitizer_says.empty()) {
      culprit_.layer = Layer::scheduler;
      culprit_.decision = "one kernel writes memory that it also reads, so its threads may race";
      return;
    }
    const bool is_below = lead && lead->layer != Layer::codegen && !is_of_arithmetic();
    if (!is_below && blame_switch()) return;
    if (is_below || (lead && lead->layer == Layer::codegen)) {
      culprit_.layer = lead->layer;
      culprit_.decision = lead->decision;
      return;
    }
    blame_fusion_or_lowering();
  }

  /// Whether Inductor has asked for the rounding that makes the kernel wrong.
  bool is_of_arithmetic() {
    std::vector<Switch> switches = found_.switches;
    std::erase_if(switches, [](const Switch& each) { return !each.is_arithmetic; });
    return !switches.empty() && passes(with(switches), experiment_.target());
  }

  /// It computes faithfully what the decomposition has put in the graph.
  void name_kernel_of_decomposition() {
    const auto launch = std::ranges::find_if(found_.launches, [&](const Launch& each) {
      return std::ranges::any_of(
          each.ops, [&](const std::string& op) { return culprit_.application == "aten." + op; });
    });
    if (launch == found_.launches.end()) return;
    found_ = {.launches = {*launch}, .suspects = {0}};
    name_kernel();
  }

  void name_kernel() {
    std::vector<std::string> kernels;
    std::vector<std::string> lines;
    for (const size_t suspect : found_.suspects) {
      const Launch& launch = found_.launches.at(suspect);
      add_once(kernels, launch.kernel);
      for (const auto& op : launch.ops) add_once(culprit_.ops, op);
      for (const auto& line : launch.lines) add_once(lines, line);
      culprit_.code += launch.code;
    }
    culprit_.kernel = kernels.back();
    culprit_.unchecked.assign(kernels.begin(), kernels.end() - 1);
    culprit_.buffer = found_.buffer;
    culprit_.calls = calls_on(lines, graph_);
    if (found_.script.empty()) return;
    const Outcome alone =
        probe_.inspector.run_script({found_.script, probe_.folder / kKernelScript}, probe_.stop);
    if (alone.find(experiment_.symptom(), Precision::by_ending) != nullptr) {
      culprit_.script = found_.script;
    } else if (!found_.overwriter) {
      probe_.log("The kernel does not fail when it is launched alone. " + alone.message);
    }
  }

  [[nodiscard]] Target without(Bisection bisection) const {
    Target target = experiment_.target();
    target.bisection = std::move(bisection);
    return target;
  }

  [[nodiscard]] Target without_pass() const { return without({culprit_.subsystem}); }

  Inspection inspect_other(const Graph& graph, const Target& target) {
    const TemporaryFolder other(probe_.folder);
    return probe_.inspector.inspect(graph, target, other.path(), found_.code, probe_.stop);
  }

  void compare_with(const Graph& graph, const Target& target) {
    culprit_.diff = inspect_other(graph, target).diff;
  }

  [[nodiscard]] Graph with(std::span<const Switch> switches) const {
    Graph switched = graph_;
    for (const Switch& each : switches) {
      switched.settings.push_back({Setting::Scope::statement, each.entry, each.statement});
    }
    return switched;
  }

  bool passes(const Graph& graph, const Target& target) {
    return experiment_.run({{"", graph, target}})[0].result == Trial::Result::passes;
  }

  /// They come in order, the most specific first, so a bisection finds the first that helps.
  bool blame_switch() {
    const std::span<const Switch> all = found_.switches;
    const Target& target = experiment_.target();
    if (all.empty() || !passes(with(all), target)) return false;
    size_t failing = 0;
    for (size_t passing = all.size(); passing - failing > 1;) {
      const size_t middle = (failing + passing) / 2;
      (passes(with(all.first(middle)), target) ? passing : failing) = middle;
    }
    const Graph switched = with(all.subspan(failing, 1));
    if (!passes(switched, target)) return false;
    culprit_.decision = all[failing].decision;
    culprit_.right_with = all[failing].statement;
    compare_with(switched, target);
    return true;
  }

  void blame_fusion_or_lowering() {
    const Target unfused = without({"fusion"});
    const auto result = experiment_.run({{"", graph_, unfused}})[0].result;
    if (result == Trial::Result::passes) {
      culprit_.layer = Layer::scheduler;
      culprit_.decision = culprit_.ops.size() > 1 ? "the fusion of " + in_words(culprit_.ops)
                                                  : "the fusion of the parts of one op";
      compare_with(graph_, unfused);
    } else if (result == Trial::Result::fails) {
      const std::string op = inspect_other(graph_, unfused).op;
      if (op.empty()) return;
      culprit_.layer = Layer::lowering;
      culprit_.decision = fmt::format("the code for {}, which is wrong without any fusion too", op);
    }
  }

  const Graph& graph_;
  Culprit culprit_;
  Experiment& experiment_;
  const KernelProbe& probe_;
  Inspection found_;
};

}  // namespace

bool may_lie_in_kernel(const Symptom& symptom) {
  if (symptom.raised) return symptom.raised->stage != Raised::Stage::compile;
  return symptom.kind != Kind::hang && symptom.kind != Kind::metadata && !symptom.is_rounding;
}

std::optional<Culprit> culprit_of_stage(const Explanation& explanation) {
  static const std::map<std::string, Layer> stages = {
      {"eager", Layer::dynamo},
      {"aot_eager", Layer::aot_autograd},
      {"aot_eager_decomp_partition", Layer::partitioner},
      {"inductor", Layer::inductor}};
  const auto stage = stages.find(explanation.first_failing_stage);
  if (stage == stages.end()) return std::nullopt;
  Culprit culprit{.layer = stage->second,
                  .subsystem = explanation.subsystem,
                  .application = explanation.application};
  const std::string& subsystem = explanation.subsystem;
  const std::string& application = explanation.application;
  const auto named = [&](const char* what) {
    return application.empty() ? "" : fmt::format("the {} {}", what, application);
  };
  if (subsystem == "decomposition") {
    culprit.layer = Layer::decomposition;
    culprit.decision = named("decomposition of");
  } else if (subsystem == "cudagraphs") {
    culprit.layer = Layer::cuda_graphs;
  } else if (subsystem == "patterns" || subsystem.ends_with("_passes")) {
    culprit.layer = Layer::pass;
    culprit.decision = named(subsystem == "patterns" ? "pattern" : "pass");
  }
  return culprit;
}

Culprit find_culprit(const Graph& graph, Culprit known, Experiment& experiment,
                     const KernelProbe& probe) {
  const auto start = Clock::now();
  Culprit culprit = Search(graph, std::move(known), experiment, probe).run();
  culprit.seconds = Seconds(Clock::now() - start).count();
  return culprit;
}

}  // namespace torch_reduce
