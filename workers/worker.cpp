#include "workers/worker.h"

#include <fmt/format.h>

#include <algorithm>
#include <csignal>

#include "support/text.h"

namespace torch_reduce {
namespace {

constexpr Seconds kLongestStart{1800};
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

Json Reply::required() && {
  if (end != End::answered) throw Error(problem, cause);
  return std::move(message);
}

Reply Worker::ask(const Json& request, Seconds limit, const std::stop_token& stop) {
  ++requests_;
  channel_.send(request);
  Reply reply;
  for (Seconds wait = std::max(limit, kLongestStart);; wait = limit) {
    Json json;
    const auto arrival = channel_.receive(json, after(wait), stop);
    if (arrival == Channel::Arrival::timed_out) {
      return {.end = Reply::End::timed_out,
              .problem = fmt::format("no result after {:g} s", wait.count()),
              .last = reply.last};
    }
    if (arrival == Channel::Arrival::closed) {
      const auto exit = process_ ? process_->wait(after(kLongestExit), stop) : std::nullopt;
      return died(reply, exit.value_or(Exit{.signal = SIGKILL}));
    }
    Message message = read_message(json);
    if (const auto* exit = std::get_if<Exit>(&message)) return died(reply, *exit);
    if (auto* answer = std::get_if<Answer>(&message)) {
      return {.message = std::move(answer->body), .last = reply.last, .is_sound = !answer->spoiled};
    }
    if (const auto* failure = std::get_if<Failure>(&message)) {
      return {Reply::End::failed, {}, failure->message, failure->cause, {}, reply.last,
              !failure->spoiled};
    }
    reply.last = std::get<Announcement>(message);
  }
}

Reply Worker::died(Reply reply, const Exit& exit) const {
  const auto words = fs::exists(log()) ? last_lines(read_file(log()), 8) : "";
  reply.end = Reply::End::died;
  reply.exit = exit;
  reply.problem = fmt::format("the process ends with {}{}{}", exit.name(),
                              words.empty() ? "" : ": ", printable(last_lines(words, 1)));
  // These signals come from outside: a person, or the kernel when memory runs out. The words are
  // those of the C++ runtime and of CUDA, which leave nothing else behind.
  if (exit.signal == SIGKILL || exit.signal == SIGTERM || exit.signal == SIGINT ||
      contains(words, "std::bad_alloc") || contains(words, "out of memory")) {
    reply.cause = Cause::out_of_memory;
  }
  return reply;
}

Reply WorkerPool::ask(const Json& request, const std::stop_token& stop) {
  while (true) {
    auto worker = take();
    const bool was_fresh = worker->is_fresh();
    Reply reply = worker->ask(request, kLongestStart, stop);
    if (reply.is_sound) give_back(std::move(worker));
    // An earlier request, or somebody else, may be what killed a used worker.
    if (was_fresh || reply.end != Reply::End::died) return reply;
  }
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

void WorkerPool::give_back(std::unique_ptr<Worker> worker, bool rests) {
  const std::scoped_lock lock(mutex_);
  idle_.insert(rests ? idle_.begin() : idle_.end(), std::move(worker));
}

void WorkerPool::start_ahead(int count) {
  for (int i = 0; i < count; ++i) give_back(start_(), /*rests=*/true);
}

void WorkerPool::clear() {
  const std::scoped_lock lock(mutex_);
  idle_.clear();
}

}  // namespace torch_reduce
