#pragma once

#include <nlohmann/json_fwd.hpp>
#include <stop_token>
#include <string>
#include <utility>

#include "support/process.h"

namespace torch_reduce {

/// JSON messages, one a line, over a socket of their own: nothing that a model prints reaches it.
class Channel {
 public:
  enum class Arrival : uint8_t { message, closed, timed_out };

  explicit Channel(Descriptor socket) : socket_(std::move(socket)) {}
  /// A channel, and the socket for its other end.
  static std::pair<Channel, Descriptor> open();

  /// A peer that has died shows at the next `receive`.
  void send(const nlohmann::json& message);
  void send_descriptor(const Descriptor& descriptor);
  /// Throws Stopped.
  Arrival receive(nlohmann::json& message, Clock::time_point deadline, const std::stop_token& stop);

 private:
  Descriptor socket_;
  std::string unread_;
};

}  // namespace torch_reduce
