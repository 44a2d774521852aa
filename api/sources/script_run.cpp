#include "api/sources/script_run.h"

#include <fmt/format.h>

#include "api/sources/source.h"
#include "graph/serialise.h"
#include "minifier/editing/rewrite.h"
#include "oracles/serialise.h"
#include "support/error.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

/// The reducer's side of the dialogue with python/torch_reduce/capture/script.py.
class ScriptRun {
 public:
  ScriptRun(Workbench& bench, const Examine& examine)
      : bench_(bench), examine_(examine), given_(bench.options()) {}

  std::vector<std::string> run() {
    const Json traced = converse(nullptr);
    if (traced.is_null() || plain_run_finds_fault(traced)) {
      return {"The fault is in " + place_ + " of the script."};
    }
    if (traced.at("graphs") == 0) {
      throw Error("torch.compile compiled no graph in this script, so there is nothing to check");
    }
    if (const std::vector<std::string> late = traced.at("late_variables"); !late.empty()) {
      throw Error(
          fmt::format("no graph diverges, but the script sets {}, which a worker reads "
                      "before the script runs. Set it in the shell.",
                      in_words(late)));
    }
    return traced.at("notes");
  }

 private:
  /// The script's summary, or null once a fault is found.
  Json converse(const Json& traced) {
    const auto worker = bench_.start_python_worker();
    Json message = {{"task", "script"},
                    {"source", given_.source},
                    {"arguments", given_.script_arguments},
                    {"seed", given_.seed},
                    {"store", bench_.site().store().folder()},
                    {"compiles", given_.backend == "inductor" && !bench_.has_own_oracle()},
                    {"traced", traced}};
    for (std::string compiling;;) {
      const auto limit = compiling.empty() ? Seconds::max() : bench_.compiler_oracle().timeout();
      const auto reply = worker->ask(message, limit, bench_.stop());
      if (reply.end != Worker::Reply::End::answered) {
        const auto end = reply.end == Worker::Reply::End::timed_out ? "hangs" : "ends its process";
        if (compiling.empty()) {
          throw Error(fmt::format("the script {} outside compiled code: {}", end,
                                  last_lines(worker->last_words(), 1)));
        }
        recover(fmt::format("{} {}", compiling, end), {});
        return nullptr;
      }
      const Json& said = reply.message;
      if (said.contains("error")) throw Error(said["error"]);
      if (said.contains("finished")) return said["finished"];
      if (said.contains("lost")) {
        recover(said["lost"], said.at("reasons"));
        return nullptr;
      }
      if (said.contains("refused")) last_.reset();
      compiling = said.value("compiling", "");
      const Outcome outcome = said.contains("capture") ? examine_capture(said) : Outcome{};
      if (outcome.verdict == Verdict::mismatch) return nullptr;
      message = outcome;
    }
  }

  Outcome examine_capture(const Json& said) {
    place_ = said.at("place");
    last_ = accept_capture(said.at("capture"), bench_);
    const bool grad =
        (given_.grad || said.at("gradients") == true) && !last_->differentiable.empty();
    // The script's own backend is under test, unless the user names another.
    bench_.adopt(
        given_.backend == "inductor" ? said.at("backend").get<std::string>() : given_.backend,
        bench_.options().device, grad);
    return last_->op_count() > 0 ? examine_(*last_) : Outcome{};
  }

  /// The script fails and its capture does not. Returns if another spelling does.
  void recover(const std::string& fault, const std::vector<std::string>& reasons) {
    if (last_ && last_->op_count() > 0) {
      Program readable = *last_;
      spell_readably(readable);
      try {
        if (examine_(readable).verdict == Verdict::mismatch) return;
      } catch (const Error&) {
        // That spelling is only a guess, and need not run.
        last_.reset();
      }
    }
    throw Error(fmt::format("the original fails, but no capture of it keeps the fault: {}. {}.",
                            fault,
                            reasons.empty() ? "If the script changes the compiler, do that in a "
                                              "file given with --setup"
                                            : "Likely cause: " + join(reasons, "; ")));
  }

  /// Where Dynamo misreads a function, its calls are recorded without Dynamo.
  bool plain_run_finds_fault(const Json& traced) {
    const std::string failure = traced.at("failure");
    if (traced.at("first_calls").empty() && failure.empty()) return false;
    const Json plain = converse(traced);
    if (plain.is_null()) return true;
    std::string misread = plain.at("misread");
    if (misread.empty() && !failure.empty()) {
      if (const std::string own = plain.at("failure"); !own.empty()) {
        throw Error("the script fails without any compiler: " + own);
      }
      misread = "the script fails with " + failure;
    }
    if (misread.empty()) return false;
    throw Error(
        fmt::format("the fault is in Dynamo's reading of the Python code: even when its "
                    "graphs run eagerly, {}. No graph holds such a fault, so report the "
                    "script itself, with backend=\"eager\".",
                    misread));
  }

  Workbench& bench_;
  const Examine& examine_;
  Options given_;
  std::optional<Program> last_;
  std::string place_;
};

}  // namespace

std::vector<std::string> run_script(Workbench& bench, const Examine& examine) {
  return ScriptRun(bench, examine).run();
}

}  // namespace torch_reduce
