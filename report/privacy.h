#pragma once

#include <string>

namespace torch_reduce {

/// The text without what tells of this person or machine: folders, user and host names, and the
/// values of environment variables that look like secrets.
std::string anonymised(std::string text);

}  // namespace torch_reduce
