#pragma once

// What a worker can say. python/torch_reduce/common/protocol.py is the same for Python's side.
// A request is an object whose "task" names what to do.

#include <variant>

#include "support/error.h"
#include "support/json.h"
#include "support/process.h"

namespace torch_reduce {

/// What the worker is about to do, so that its death or silence can be laid at the right door.
struct Announcement {
  enum class Stage : uint8_t { start, reference, subject, report, judging };
  Stage stage = Stage::start;
  int run = 0;
};

struct Answer {
  Json body;
  bool spoiled = false;  ///< The process must not be used again.
};

/// The request could not be met.
struct Failure {
  Cause cause = Cause::tool;
  std::string message;
  bool spoiled = false;
};

/// A fork server sends the Exit, in the name of a worker that has died.
using Message = std::variant<Announcement, Answer, Failure, Exit>;

/// What is no message is a Failure of this tool.
Message read_message(const Json& json);

}  // namespace torch_reduce
