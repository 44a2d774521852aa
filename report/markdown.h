#pragma once

// Making any text safe to stand in Markdown.

#include <string>
#include <string_view>

namespace torch_reduce {

/// One line, in which nothing is markup, HTML, a mention or a table's border.
std::string markdown_text(std::string_view text);
/// A fenced block that nothing in the code can close.
std::string markdown_code(std::string_view code, std::string_view language = "");

}  // namespace torch_reduce
