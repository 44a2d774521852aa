#include "workers/native_client.h"

#include "graph/serialise.h"
#include "support/error.h"
#include "support/slot.h"
#include "support/text.h"
#include "workers/python_evaluator.h"

namespace torch_reduce {
namespace {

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

bool is_on_gpu(const Program& program) {
  return std::ranges::any_of(program.bases, [](const Base& base) { return base.device != "cpu"; });
}

/// ATen has no one type of exception for it.
bool names_bad_index(const std::string& message) {
  return contains(message, "out of bounds") || contains(message, "out of range");
}

Json native_request(const std::string& task, const Program& program) {
  Json request = with_types(program);
  request["task"] = task;
  return request;
}

}  // namespace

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
  const auto library = package / "lib/libtorch_reduce_native.so";
  worker->ask({{"task", "host"}, {"library", library}, {"store", store}}, {}, stop_).required();
  return worker;
}

Reply NativeClient::ask(const Json& request) {
  constexpr int kLoaderFailed = 127;
  const Slot slot(free_workers_, stop_);
  Reply reply = pool_.ask(request, stop_);
  if (reply.exit.status == kLoaderFailed) throw Error(kReinstall);
  if (reply.end == Reply::End::died) reply.problem = "in eager PyTorch, " + reply.problem;
  return reply;
}

bool NativeClient::knows_ops_of(const Program& program) const {
  const std::scoped_lock lock(unknown_mutex_);
  return std::ranges::none_of(program.calls, [&](const Call& call) {
    return call.op->is_kept() || unknown_ops_.contains(call.op->name + "." + call.op->overload);
  });
}

Evaluation NativeClient::evaluate(const Program& program, const std::vector<Probe>& probes) {
  if (!knows_ops_of(program)) return fallback_->evaluate(program, probes);
  const auto run = [&](const Program& whole, const std::vector<Probe>& wanted) {
    return ask({{"task", "evaluate"}, {"program", whole}, {"probes", wanted}});
  };
  // On a GPU a bad index costs a new process and context. Where edits make those, the CPU is asked.
  if (has_met_bad_index_ && probes.empty() && is_on_gpu(program)) {
    auto on_cpu = evaluation_in(run(moved_to(program, "cpu"), {}));
    if (on_cpu.failure && names_bad_index(on_cpu.failure->message)) return on_cpu;
  }
  auto evaluation = evaluation_in(run(program, probes));
  if (evaluation.failure && contains(evaluation.failure->message, "device-side assert")) {
    has_met_bad_index_ = true;
  }
  if (fallback_ && evaluation.failure && evaluation.failure->is_unknown_op) {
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

Program NativeClient::capture(const TorchScriptSource& source) {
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

}  // namespace torch_reduce
