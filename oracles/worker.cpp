#include "oracles/worker.h"

#include <algorithm>
#include <csignal>

#include "support/text.h"

namespace torch_reduce {
namespace {

constexpr Seconds kLongestStart{900};
constexpr Seconds kLongestExit{10};

}  // namespace

Worker::Worker(const Command& command, const fs::path& scratch)
    : folder_(scratch), channel_(Descriptor()) {
  auto [ours, theirs] = Channel::open();
  channel_ = std::move(ours);
  process_ = std::make_unique<Process>(command, log(), theirs.number());
}

Worker::Worker(Channel channel, const fs::path& scratch)
    : folder_(scratch), channel_(std::move(channel)) {}

Worker::Reply Worker::ask(const Json& request, Seconds limit, const std::stop_token& stop) {
  ++requests_;
  channel_.send(request);
  Reply reply;
  for (auto deadline = after(std::max(limit, kLongestStart));; deadline = after(limit)) {
    const auto arrival = channel_.receive(reply.message, deadline, stop);
    if (arrival == Channel::Arrival::timed_out) {
      reply.end = Reply::End::timed_out;
    } else if (arrival == Channel::Arrival::closed) {
      reply.end = Reply::End::died;
      const auto exit = process_ ? process_->wait(after(kLongestExit), stop) : std::nullopt;
      reply.exit = exit.value_or(Exit{.signal = SIGKILL});
    } else if (reply.message.contains("exit")) {
      reply.end = Reply::End::died;
      reply.exit = {reply.message["exit"], reply.message["signal"]};
    } else if (reply.message.contains("stage")) {
      reply.stage = reply.message["stage"];
      reply.run = reply.message.value("run", 0);
      continue;
    }
    return reply;
  }
}

std::string Worker::last_words() const {
  return fs::exists(log()) ? last_lines(read_file(log()), 8) : "";
}

std::unique_ptr<Worker> WorkerPool::take(const Suitability& suitability) {
  std::unique_ptr<Worker> worker;
  {
    const std::scoped_lock lock(mutex_);
    const auto best = std::max_element(idle_.rbegin(), idle_.rend(), [&](auto& a, auto& b) {
      return suitability(*a) < suitability(*b);
    });
    if (best != idle_.rend()) {
      const auto place = suitability(**best) < 0 ? idle_.begin() : std::prev(best.base());
      worker = std::move(*place);
      idle_.erase(place);
    }
  }
  return worker && suitability(*worker) >= 0 ? std::move(worker) : start_();
}

void WorkerPool::give_back(std::unique_ptr<Worker> worker) {
  const std::scoped_lock lock(mutex_);
  idle_.push_back(std::move(worker));
}

void WorkerPool::start_ahead(int count) {
  for (int i = 0; i < count; ++i) give_back(start_());
}

void WorkerPool::clear() {
  const std::scoped_lock lock(mutex_);
  idle_.clear();
}

}  // namespace torch_reduce
