#include "workers/libtorch/service.h"

#include <ATen/Context.h>
#include <ATen/DeviceAccelerator.h>
#include <ATen/ops/empty.h>
#include <malloc.h>
#include <torch/version.h>

#include "graph/footprint.h"
#include "graph/libtorch/capture.h"
#include "graph/libtorch/convert.h"
#include "graph/libtorch/execution.h"
#include "graph/libtorch/torchscript_writer.h"
#include "graph/serialise.h"
#include "support/error.h"
#include "support/text.h"
#include "workers/channel.h"
#include "workers/protocol.h"

namespace torch_reduce {
namespace {

Json describe_machine(const std::string& device) {
  Json reply = {{"version", TORCH_VERSION}, {"has_cuda", at::hasCUDA()}};
  if (!device.empty()) reply["device"] = device_name(at::empty({1}, at::Device(device)).device());
  return reply;
}

void save(const Json& request, const Store& store) {
  const Program program = typed_program(request);
  const fs::path folder = request.at("folder").get<std::string>();
  const auto saved = request.at("saved").get<std::set<ValueId>>();
  auto bases = program.bases;
  std::erase_if(bases, [&](const Base& base) { return !saved.contains(base.id); });
  if (!bases.empty()) save_bases(bases, store, folder / request.at("data").get<std::string>());
  if (request.at("with_model") == false) return;
  save_inputs(program, store, folder / "inputs.pt");
  save_model(program, folder / "model.pt");
}

/// An idle worker would keep the memory of the largest model that it has seen.
void release_device_memory([[maybe_unused]] const Program& program) {
#if TORCH_VERSION_MAJOR > 2 || TORCH_VERSION_MINOR > 8
  const auto is_on_gpu = [](const Base& base) { return device_type(base.device) == "cuda"; };
  if (is_heavy(program) && std::ranges::any_of(program.bases, is_on_gpu)) {
    at::accelerator::emptyCache();
  }
#endif
}

Json answer(const Json& request, const Store& store) {
  const std::string task = request.at("task");
  if (task == "evaluate") {
    const Program program = request.at("program");
    const Evaluation evaluation = LibTorchEvaluator(store).evaluate(program, request.at("probes"));
    if (!evaluation.failure || evaluation.failure->is_out_of_memory) release_device_memory(program);
    return evaluation;
  }
  if (task == "capture") return with_types(capture_torchscript(request.at("source"), store));
  if (task == "backward") return with_types(capture_backward(typed_program(request), store));
  if (task == "describe") return describe_machine(request.at("device"));
  if (task != "save") throw Error("unknown task " + task, Cause::tool);
  save(request, store);
  return Json::object();
}

/// An error of the device stays with its context.
bool spoils_device(const std::string& message) {
  return contains(message, "CUDA");
}

Message reply_to(const Json& request, const Store& store) {
  try {
    Json body = answer(request, store);
    const bool spoiled = spoils_device(to_text(body.value("failure", Json())));
    return Answer{std::move(body), spoiled};
  } catch (const Error& problem) {
    return Failure{problem.cause(), problem.what(), spoils_device(problem.what())};
  } catch (const c10::OutOfMemoryError& problem) {
    return Failure{Cause::out_of_memory, plain_message(problem), true};
  } catch (const std::exception& problem) {
    return Failure{Cause::tool, plain_message(problem), spoils_device(problem.what())};
  }
}

}  // namespace
}  // namespace torch_reduce

int torch_reduce_serve(int socket, const char* store_folder) {
  using namespace torch_reduce;
  const Store store(store_folder);
  Channel channel{Descriptor(socket)};
  Json request;
  while (channel.receive(request, Clock::time_point::max(), {}) == Channel::Arrival::message) {
    channel.send(write_message(reply_to(request, store)));
    // Otherwise an idle worker would keep the heap of the largest model that it has seen.
    malloc_trim(0);
  }
  return 0;
}
