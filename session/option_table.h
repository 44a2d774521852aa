#pragma once

#include <nlohmann/json_fwd.hpp>
#include <span>
#include <variant>

#include "torch_reduce/torch_reduce.h"

namespace torch_reduce {

/// An option: for the command line, YAML, the Python library, a batch and a resumed run alike.
struct OptionSpec {
  enum class Scope : uint8_t {
    call,     ///< It does not change the result, and is not saved.
    report,   ///< It is saved, and a resumed run may give it anew.
    verdict,  ///< It is saved, and says what the fault is: a resumed run cannot change it.
    source,   ///< As that, and it is used up when the source is loaded.
  };
  using Texts = std::vector<std::string>;
  using Path = std::filesystem::path;
  using Keywords = std::map<std::string, std::string>;
  template <typename... Types>
  using FieldOf = std::variant<Types Options::*...>;

  std::string name;  ///< Without its dashes. One that starts with "no-" clears its field.
  FieldOf<bool, int, int64_t, std::optional<double>, std::string, Path, Texts, Keywords> field;
  Scope scope;
  std::string placeholder;
  std::string help;  ///< Empty for one that has no flag.
  /// A value that holds this text is a file's name, though the field is no path.
  std::string file_mark;
  int least = 0;  ///< Of a whole number. Below that, it is not given.

  template <typename Type>
  [[nodiscard]] bool takes() const {
    return std::holds_alternative<Type Options::*>(field);
  }
  [[nodiscard]] bool names_file(const std::string& value) const;
  /// Gets each value as text; a switch gets "true" or "false". Throws Error.
  void set(Options& options, const Texts& values) const;
  /// As a config file would give it; null if it is not given.
  [[nodiscard]] nlohmann::json get(const Options& options) const;
};

std::span<const OptionSpec> option_table();

}  // namespace torch_reduce
