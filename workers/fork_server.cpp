#include "workers/fork_server.h"

#include <fmt/format.h>

#include "support/error.h"
#include "support/text.h"

namespace torch_reduce {

ForkServer::ForkServer(const Workspace& workspace, std::string python,
                       const std::optional<std::string>& warm_device, const std::string& start_up)
    : workspace_(workspace),
      python_(std::move(python)),
      folder_(workspace.scratch()),
      control_(Descriptor()) {
  auto [ours, theirs] = Channel::open();
  control_ = std::move(ours);
  const std::string lasting = workspace.has_lasting_cache() ? "lasting" : "";
  const Command command =
      warm_device ? workspace.python_command(python_, "worker.server",
                                             {*warm_device, folder_.path(), lasting, start_up})
                  : workspace.python_command(python_, "worker.eager", {});
  process_ = std::make_unique<Process>(command, folder_.path() / "log", theirs.number());
}

ForkServer::Greeting ForkServer::greeting(const std::stop_token& stop) {
  const std::scoped_lock lock(greeting_mutex_);
  if (!greeting_) {
    Json message;
    if (control_.receive(message, after(Seconds(600)), stop) != Channel::Arrival::message) {
      throw Error(
          fmt::format("cannot import PyTorch with {}: {}. Activate the environment that has "
                      "it, or name its interpreter with --python.",
                      python_, last_lines(read_file(folder_.path() / "log"), 1)),
          Cause::no_pytorch);
    }
    message = std::get<Answer>(read_message(message)).body;
    greeting_ = {message.at("version"), {}, message.at("variables")};
    for (const Json& gpu : message.at("gpus")) {
      greeting_->gpus.push_back({gpu.at("uuid"), gpu.at("total_bytes")});
    }
    greeting_->environment.merge(workspace_.environment());
  }
  return *greeting_;
}

std::unique_ptr<Worker> ForkServer::start_worker(const fs::path& setup, const Isolation& isolation,
                                                 Use use, int gpu) {
  auto [ours, theirs] = Channel::open();
  control_.send_descriptor(theirs);
  auto worker = std::make_unique<Worker>(std::move(ours), workspace_.scratch());
  worker->tell({{"folder", worker->folder()},
                {"log", worker->log()},
                {"setup", setup},
                {"isolation", isolation.sharing(workspace_.scratch()).policy()},
                {"forks", use == Use::forks},
                {"gpu", gpu}});
  return worker;
}

std::string ForkServer::describe_environment(const std::stop_token& stop) {
  greeting(stop);
  const Reply reply =
      start_worker({}, {}, Use::forks)->ask({{"task", "environment"}}, Seconds(120), stop);
  return reply.end == Reply::End::answered ? reply.message.value("text", "") : "";
}

}  // namespace torch_reduce
