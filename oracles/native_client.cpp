#include "oracles/native_client.h"

#include <fmt/format.h>

#include "graph/serialise.h"
#include "oracles/serialise.h"
#include "support/error.h"
#include "support/slot.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

constexpr Seconds kLongestRequest{1800};

constexpr const char* kReinstall = "torch-reduce was built for PyTorch " TORCH_REDUCE_TORCH_VERSION
                                   ", which is no longer installed beside it. Reinstall "
                                   "torch-reduce (pip install --force-reinstall --no-deps).";

/// LibTorch has no stable ABI, so another minor version may load and then go wrong.
void require_own_pytorch(const Installation& installation) {
  const auto file = installation.package.parent_path() / "torch/version.py";
  if (fs::exists(file) && !contains(read_file(file), "'" TORCH_REDUCE_TORCH_VERSION ".")) {
    throw Error(kReinstall);
  }
}

std::string describe_failure(const Worker::Reply& reply, const Worker& worker) {
  if (reply.end == Worker::Reply::End::timed_out) return "LibTorch did not finish in time";
  const auto words = worker.last_words();
  if (contains(words, "symbol lookup error") || contains(words, "loading shared libraries")) {
    return kReinstall;
  }
  return fmt::format("eager PyTorch died of {}{}{}",
                     reply.exit.signal == 0 ? "an exit" : signal_name(reply.exit.signal),
                     words.empty() ? "" : ": ", last_lines(words, 1));
}

}  // namespace

Json native_request(const std::string& task, const Program& program) {
  Json request = with_types(program);
  request["task"] = task;
  return request;
}

NativeClient::NativeClient(const Site& site, std::stop_token stop)
    : site_(site), stop_(std::move(stop)), pool_([this] { return start_worker(); }) {
  require_own_pytorch(site.installation());
}

void NativeClient::host_in(ForkServer& server, const fs::path& setup) {
  host_ = &server;
  setup_ = setup;
  pool_.clear();
}

std::unique_ptr<Worker> NativeClient::start_worker() const {
  const fs::path& package = site_.installation().package;
  const fs::path& store = site_.store().folder();
  if (host_ == nullptr) {
    const Command command{{package / "bin/torch-reduce-native", store}, site_.environment()};
    return std::make_unique<Worker>(command, site_.scratch());
  }
  auto worker = host_->start_worker(setup_);
  const auto reply = worker->ask(
      {{"task", "host"}, {"library", package / "lib/libtorch_reduce_native.so"}, {"store", store}},
      kLongestRequest, stop_);
  if (reply.end != Worker::Reply::End::answered) throw Error(describe_failure(reply, *worker));
  if (reply.message.contains("error")) throw Error(reply.message["error"]);
  return worker;
}

Json NativeClient::ask(const Json& request, const std::stop_token& stop) {
  const Slot slot(free_workers_, stop);
  while (true) {
    auto worker = pool_.take();
    const bool was_fresh = worker->is_fresh();
    auto reply = worker->ask(request, kLongestRequest, stop);
    if (reply.end == Worker::Reply::End::answered) {
      // An error of the device stays with its context.
      const auto& failure = reply.message.value("failure", Json());
      const auto problem = reply.message.value("error", "") + to_text(failure);
      if (!contains(problem, "CUDA")) pool_.give_back(std::move(worker));
      return std::move(reply.message);
    }
    // An earlier request, or somebody else, may be what killed a used worker.
    if (was_fresh || reply.end == Worker::Reply::End::timed_out) {
      return {{"error", describe_failure(reply, *worker)}};
    }
  }
}

Json NativeClient::require(const Json& request) {
  Json reply = ask(request, stop_);
  if (reply.contains("error")) throw Error(reply["error"]);
  return reply;
}

bool NativeClient::knows_ops_of(const Program& program) const {
  const std::scoped_lock lock(unknown_mutex_);
  return std::ranges::none_of(program.calls, [&](const Call& call) {
    return unknown_ops_.contains(call.op->name + "." + call.op->overload);
  });
}

Evaluation NativeClient::evaluate(const Program& program, const std::vector<Probe>& probes) {
  if (!knows_ops_of(program)) return fallback_->evaluate(program, probes);
  const Json reply = ask({{"task", "evaluate"}, {"program", program}, {"probes", probes}}, stop_);
  if (reply.contains("error")) return {.failure = Evaluation::Failure{0, reply["error"]}};
  auto evaluation = reply.get<Evaluation>();
  if (evaluation.failure && evaluation.failure->message.starts_with("cannot write")) {
    throw Error(evaluation.failure->message);
  }
  if (fallback_ && evaluation.failure && evaluation.failure->message.starts_with(kUnknownOp)) {
    const Op& op = *program.calls.at(evaluation.failure->call).op;
    const std::scoped_lock lock(unknown_mutex_);
    unknown_ops_.insert(op.name + "." + op.overload);
  }
  if (!knows_ops_of(program)) return fallback_->evaluate(program, probes);
  return evaluation;
}

NativeClient::Machine NativeClient::describe(const std::string& device) {
  const Json reply = require({{"task", "describe"}, {"device", device}});
  return {reply.at("version"), reply.at("has_cuda"), reply.value("device", "")};
}

Program NativeClient::capture(const ScriptSource& source) {
  return typed_program(require({{"task", "capture"}, {"source", source}}));
}

Program NativeClient::backward_of(const Program& program) {
  return typed_program(require(native_request("backward", program)));
}

void NativeClient::save(const Program& program, const std::vector<Base>& saved,
                        const fs::path& folder, const std::string& data, bool with_model) {
  Json request = native_request("save", program);
  request.update(
      {{"folder", folder}, {"data", data}, {"with_model", with_model}, {"saved", Json::array()}});
  for (const auto& base : saved) request["saved"].push_back(base.id);
  require(request);
}

Outcome NativeClient::judge(const Program& program, const Target& target, Json observation,
                            const std::stop_token& stop) {
  Json request = native_request("judge", program);
  request["target"] = target;
  request["observation"] = std::move(observation);
  const Json reply = ask(request, stop);
  if (reply.contains("outcome")) return reply["outcome"];
  return {.verdict = Verdict::inconclusive, .message = reply.at("error")};
}

}  // namespace torch_reduce
