#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "support/files.h"

namespace torch_reduce {

/// Where the files that ship with the library are: all in one Python package folder.
struct Installation {
  fs::path package;
  std::string python;      ///< The interpreter whose PyTorch is tested unless another is named.
  std::string own_python;  ///< The one that the package is installed for.

  /// Finds the package from the place of the running code.
  static Installation find();

  /// Renders `templates/NAME`, a Mustache template. `{{x}}` escapes HTML; `{{{x}}}` does not.
  /// A section that is off leaves the line break after it, so its closing tag starts the next line.
  [[nodiscard]] std::string render(const std::string& name, const nlohmann::json& data) const;
};

}  // namespace torch_reduce
