#pragma once

#include <nlohmann/json_fwd.hpp>

#include "minifier/explain/explanation.h"

namespace torch_reduce {

/// What the reproducer did on one release of PyTorch.
struct ReleaseTrial {
  std::string version;
  Trial::Result result = Trial::Result::invalid;
  std::string reason;  ///< Why it neither fails nor passes.

  [[nodiscard]] bool is_telling() const {
    return result == Trial::Result::fails || result == Trial::Result::passes;
  }
};

struct ReleaseHistory {
  std::string range;
  std::vector<ReleaseTrial> tried;  ///< The oldest first.
  bool is_complete = false;
};

struct Releases {
  std::optional<ReleaseHistory> history;
  std::string upgrade;  ///< The oldest newer release from which on all that were tried pass.
  std::vector<std::string> notes;
};

/// With the releases on both sides of each change, and all of it in words.
void to_json(nlohmann::json& out, const ReleaseHistory& history);

}  // namespace torch_reduce
