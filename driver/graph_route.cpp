#include "driver/graph_route.h"

#include "driver/cpp_reproducer.h"
#include "driver/regression_test.h"
#include "driver/tidying.h"
#include "graph/footprint.h"
#include "graph/serialise.h"
#include "oracles/backend.h"
#include "oracles/serialise.h"

namespace torch_reduce {
namespace {

constexpr double kLeastAdaptiveTimeout = 120;

constexpr int64_t kMostOpsMeasured = 12;
constexpr int64_t kMostBytesInspected = int64_t{8} << 30;

/// Whether the fault may need values that are more than ordinary.
bool may_need_values(const Graph& graph) {
  const auto is_special = [](const Base& base) {
    return base.fill.kind == Fill::Kind::stored ||
           (base.fill.kind != Fill::Kind::randn && base.fill != Fill{.low = 1});
  };
  const auto has_integers = [](const auto& entry) {
    return dtype_named(entry.second.dtype).is_integer();
  };
  return std::ranges::any_of(graph.bases, is_special) ||
         std::ranges::any_of(graph.types, has_integers);
}

}  // namespace

GraphRoute::GraphRoute(const RunContext& context, GraphSession& session, InitialCheck check,
                       std::optional<FaultyCommand> command)
    : context_(context),
      session_(session),
      check_(std::move(check)),
      command_(std::move(command)),
      style_(style_for(context.options)),
      kernel_files_(context.workspace().scratch()) {}

GraphState GraphRoute::first() {
  const Failing& failing = check_.failing.value();
  return {failing, UsersCall(users_graph_.emplace(failing.test_case))};
}

Json GraphRoute::save(const GraphState& state) const {
  return {{"form", "graph"},
          {"test_case", state.failing.test_case},
          {"users_call", state.users},
          {"changed_tensors", state.changed_tensors}};
}

GraphState GraphRoute::restore(const Json& saved, const RunFolder& folder) {
  WorkerSet& workers = session_.workers();
  folder.restore_tensors(context_.workspace().store());
  const auto restored = [&](const Json& json) {
    Graph graph = parse_graph(to_text(json));
    workers.require_isolation_for(graph, !Backend::named(check_.target.backend).companion.empty());
    auto evaluation = workers.eager().evaluate(graph, {});
    if (const auto& failure = evaluation.failure) {
      throw Error("the graph saved in " + folder.path().string() +
                  " does not run here: " + failure->message);
    }
    graph.types = std::move(evaluation.types);
    return graph;
  };
  GraphState state{.failing = {restored(saved.at("test_case")), saved.at("symptom")},
                   .changed_tensors = saved.at("changed_tensors")};
  if (!state.changed_tensors) users_graph_ = state.failing.test_case;
  const Json& users = saved.at("users_call");
  if (!users.contains("graph")) {
    state.users = users;
  } else if (!users["graph"].is_null()) {
    const Graph graph = restored(users["graph"]);
    state.users = UsersCall(graph);
    state.users.follow(graph, state.failing.test_case, !state.changed_tensors);
  }
  return state;
}

Outcome GraphRoute::recheck(const GraphState& state) {
  const auto& [graph, symptom] = state.failing;
  return check_.outcome.emplace(
      session_.checker_for(graph).check(graph, target_for(symptom, check_.target)));
}

void GraphRoute::search(const GraphState& start, const Events& events) {
  Monitor& monitor = context_.monitor;
  // A part of the model that takes far longer than the whole is stuck.
  if (session_.compiler() != nullptr && !context_.options.timeout &&
      start.failing.symptom.kind != Kind::hang) {
    style_.timeout = std::max(kLeastAdaptiveTimeout, 5 * check_.outcome.value().seconds);
    session_.compiler()->set_timeout(Seconds(style_.timeout));
  }
  GraphState state = start;
  rarest_ = start.failing.symptom;
  const auto accept = [&](const Failing& failing, const Pass& pass) {
    const auto [ops, elements] = Extent::of(failing.test_case);
    if (ops < state.failing.test_case.op_count()) monitor.note_fewer_ops();
    if (failing.symptom.rate() < rarest_.rate()) rarest_ = failing.symptom;
    state.changed_tensors = state.changed_tensors || pass.changes_tensors;
    state.users.follow(state.failing.test_case, failing.test_case, !state.changed_tensors);
    state.failing = failing;
    events.on_better(state);
    monitor.set_size({ops, elements});
    monitor.announce("reducing");
  };
  monitor.note_fewer_ops();
  accept(start.failing, {});
  const GraphEngine::Events of_engine{
      .on_smaller = accept,
      .on_round = [&](const Failing& best) { session_.anticipate(best, check_.target, style_); },
      .on_undecided = [&](const Outcome& outcome) { events.on_unchecked(outcome.message); }};
  GraphEngine(session_.checker(), session_.workers().tools(), check_.target, of_engine)
      .reduce(start.failing);
}

void GraphRoute::prune(std::vector<GraphState>& history) {
  const auto is_dropped = [](const GraphState& state) { return is_heavy(state.failing.test_case); };
  if (history.size() < 2 || !is_dropped(history.end()[-2])) return;
  session_.checker().cancel_all();
  // The first stays, since workarounds are proven on it.
  history.erase(std::remove_if(history.begin() + 1, history.end() - 1, is_dropped),
                history.end() - 1);
  std::vector<const Graph*> graphs;
  graphs.reserve(history.size());
  for (const GraphState& state : history) graphs.push_back(&state.failing.test_case);
  context_.workspace().store().keep_only(graphs);
}

std::vector<fs::path> GraphRoute::tensors_of(const GraphState& state) const {
  std::vector<fs::path> files;
  for (const Base& base : state.failing.test_case.bases) {
    if (base.fill.kind == Fill::Kind::stored)
      files.push_back(context_.workspace().store().path(base.fill.file));
  }
  return files;
}

ReproducerStyle GraphRoute::style_of(const GraphState& state) const {
  ReproducerStyle style = style_;
  style.dirties_memory = state.dirties_memory;
  return style;
}

Reproducer GraphRoute::write(const GraphState& state, const fs::path& folder, bool is_final) {
  const auto& [graph, symptom] = state.failing;
  ReproducerStyle style = style_of(state);
  // Large weights are not written again for each edit.
  style.reads_saved_run = !is_final && is_heavy(graph);
  Reproducer reproducer{.text = write_reproducer_files(state.failing, check_.target, style,
                                                       folder / "repro.py", session_.workers()),
                        .symptom = symptom,
                        .graph = graph,
                        .kernel = state.kernel,
                        .dynamo_says_same = state.dynamo_says_same};
  for (const auto& file : companion_files(style.setup, check_.target.backend))
    reproducer.companions.push_back(file.filename());
  try {
    if (!style.reads_saved_run) write_model_files(graph, folder, session_.workers());
  } catch (const Error& problem) {
    reproducer.notes.push_back(context_.monitor.note_on(
        graph.steps.exist() ? "No model.pt or model.pt2 was written" : "No model.pt was written",
        problem));
  }
  return reproducer;
}

UsersCall GraphRoute::with_ranges(const GraphState& state) const {
  UsersCall users = state.users;
  const Graph& graph = state.failing.test_case;
  if (users_graph_ && graph.op_count() <= kMostOpsMeasured && may_need_values(graph)) {
    users.measure(*users_graph_, session_.workers().tools());
  }
  return users;
}

GraphState GraphRoute::measured(const GraphState& state) {
  GraphState next = state;
  // Here it is saved for a later run, but a large model would keep repro.py waiting.
  if (users_graph_ && !is_heavy(*users_graph_)) next.users = with_ranges(state);
  if (session_.compiler() == nullptr) return next;
  session_.environment();
  if (!is_heavy(state.failing.test_case)) session_.keep_spare_workers();
  auto [symptom, kernel, same] = measure(state.failing, rarest_, check_.target, session_.checker());
  next.failing.symptom = symptom;
  next.kernel = kernel;
  next.dynamo_says_same = same;
  return next;
}

std::vector<GraphState> GraphRoute::variants(const GraphState& state) const {
  if (has_own_oracle(context_.options)) return {};
  std::vector<GraphState> all;
  for (const bool dirty : memory_to_try(state.failing.symptom))
    all.emplace_back(state).dirties_memory = dirty;
  return all;
}

Outcome GraphRoute::run_afresh(const GraphState& state) {
  return session_.begin_run(state.failing, check_.target, style_of(state)).get();
}

Reproducer GraphRoute::tidied(const GraphState& /*state*/, Reproducer reproducer,
                              const RunFolder& folder) {
  return tidy(context_, check_, std::move(reproducer), command_, session_, folder);
}

Reproducer GraphRoute::with_evidence(const GraphState& state, Reproducer reproducer,
                                     const RunFolder& folder) {
  const auto& [graph, symptom] = state.failing;
  const auto add = [&](const std::string& what, const std::function<void()>& work) {
    try {
      work();
    } catch (const Error& problem) {
      reproducer.notes.push_back(context_.monitor.note_on("No " + what + " was written", problem));
    }
  };
  const auto add_file = [&](const std::string& name, const RunFolder::Write& write) {
    add(name, [&] { folder.publish(write); });
  };
  if (!graph.steps.exist()) {
    add_file("model.pt2", [&](const fs::path& staging) {
      write_exported_files(graph, staging, session_.workers());
    });
  }
  if (session_.compiler() == nullptr) return reproducer;
  reproducer.environment = session_.environment().get();
  const auto backend = Backend::named(check_.target.backend);
  for (const auto& file : backend.files) {
    add_file(file.first, [&](const fs::path& staging) {
      session_.compiler()->write_file(graph, check_.target, file.second,
                                      staging / fs::path(file.first).filename(),
                                      context_.monitor.stop());
      reproducer.backend_files.push_back(file.first);
    });
  }
  if (backend.has_cpp_reproducer && reproducer.backend_files.size() == backend.files.size()) {
    context_.monitor.announce("building repro.cpp");
    add(kCppReproducer, [&] {
      const auto text =
          cpp_reproducer(state.failing, check_.target, context_.workspace().installation());
      require_failure_in_cpp(text, symptom, folder.path(), Seconds(style_.timeout),
                             session_.workers());
      folder.publish([&](const fs::path& staging) { write_file(staging / kCppReproducer, text); });
      reproducer.backend_files.emplace_back(kCppReproducer);
      reproducer.cpp = text;
    });
  }
  if (reproducer.verified && symptom.kind == Kind::gradient) {
    context_.monitor.announce("reducing the backward pass");
    add("repro_backward.py", [&] {
      reproducer.backward = reduce_backward(state.failing, check_.target, style_, session_, folder);
    });
  }
  if (const std::string& tool = context_.options.sanitize; !tool.empty()) {
    context_.monitor.announce("sanitizing");
    add("report of compute-sanitizer", [&] {
      reproducer.sanitizer_findings =
          sanitize(folder.path() / "repro.py", tool, session_.workers());
      reproducer.sanitizer = tool;
    });
  }
  return reproducer;
}

void GraphRoute::explain(const GraphState& state, Explanation& explanation,
                         const OnCause& on_cause) {
  WorkerSet& workers = session_.workers();
  const char* gpu = workers.has_cuda() ? "cuda" : "";
  ExplainRequest request{state.failing, with_ranges(state), check_.device == "cpu" ? gpu : "cpu",
                         session_.compiler() != nullptr};
  request.on_cause = on_cause;
  std::optional<KernelProbe> probe;
  // An inspection keeps a copy of each buffer.
  if (request.varies_compilation &&
      bytes_to_check(state.failing.test_case) <= kMostBytesInspected) {
    request.probe = &probe.emplace(KernelProbe{
        *session_.compiler(), kernel_files_.path(), session_.checker().jobs(), workers.stop(),
        [&](const std::string& problem) { context_.monitor.log(problem); }});
  }
  torch_reduce::explain(request, check_.target, session_.checker(), workers.tools(), explanation);
  if (session_.compiler() != nullptr && context_.options.pythons.size() > 1) {
    explanation.conditions.push_back(
        compare_versions(context_, state.failing, check_.target, workers));
  }
}

void GraphRoute::write_explained(const GraphState& state, const Reduction& reduction,
                                 const RunFolder& folder, const fs::path& staging) {
  if (const auto& culprit = reduction.explanation.culprit; culprit && !culprit->script.empty()) {
    write_file(staging / kKernelScript, culprit->script);
    const fs::path data = kernel_files_.path() / kKernelData;
    if (fs::exists(data)) fs::copy_file(data, staging / kKernelData);
  }
  const Reproducer& reproducer = reduction.reproducer.value();
  const Symptom& symptom = state.failing.symptom;
  if (reproducer.verified != true || symptom.kind == Kind::hang) return;
  std::vector<question::TestCase> neighbours;
  for (const Trial& trial : neighbours_in(reduction.explanation)) {
    if (trial.variation == nullptr) continue;
    const Graph& graph = trial.variation->graph.value();
    const auto [text, saved] =
        write_reproducer({graph, symptom}, trial.variation->target.value_or(check_.target),
                         style_of(state), context_.workspace());
    const auto is_in_data_file = [&](const Base& base) {
      return std::ranges::any_of(state.failing.test_case.bases, [&](const Base& own) {
        return own.fill == base.fill && own.sizes == base.sizes && own.dtype == base.dtype;
      });
    };
    if (std::ranges::all_of(saved, is_in_data_file)) neighbours.push_back({trial.change, text});
  }
  CompilerOracle& oracle = *session_.compiler();
  const std::stop_token stop = session_.workers().stop();
  const auto behaves = [&](const std::string& text, bool should_fail) {
    const Outcome outcome = oracle.run_script({text, folder.path() / kRegressionTest}, stop);
    return should_fail ? outcome.find(symptom, Precision::by_ending) != nullptr
                       : outcome.verdict == Verdict::match;
  };
  const auto as_tests = [&](const question::AsTests& cases) -> std::string {
    return oracle.ask(question::AsTests::kMethod, cases, stop);
  };
  const auto text =
      regression_test(reproducer.text, neighbours, {as_tests, behaves, checker().jobs()});
  if (!text.empty()) write_file(staging / kRegressionTest, text);
}

}  // namespace torch_reduce
