#pragma once

#include <functional>
#include <map>

#include "minifier/search/engine.h"
#include "oracles/source_oracle.h"

namespace torch_reduce {

using FailingSource = search::Failing<Source>;

/// The passes of python/torch_reduce/source/passes, as the engine takes them.
class SourcePasses {
 public:
  using Pass = search::Pass<Source, SourcePasses*>;
  /// A pass that fails is our own failure. The search goes on without its edits.
  using OnFailure = std::function<void(const std::string& problem)>;

  SourcePasses(SourceOracle& oracle, std::stop_token stop, OnFailure on_failure);

  [[nodiscard]] std::span<const Pass> all() const { return passes_; }
  /// That of the edits which were listed last.
  [[nodiscard]] const std::string& edited_text() const { return edited_text_; }

 private:
  std::vector<search::Edit<Source>> list_edits(const std::string& name, const Source& best,
                                               const Symptom& symptom);
  std::optional<Source> apply(size_t index);

  SourceOracle& oracle_;
  std::vector<std::string> names_;
  std::stop_token stop_;
  OnFailure on_failure_;
  std::vector<Pass> passes_;
  std::string edited_text_;
  /// The edits that were compiled and lost the fault, with the size of the program then.
  std::map<std::string, int64_t> lost_at_;
};

struct SourceForm {
  using TestCase = Source;
  using Tools = SourcePasses*;

  SourceOracle* oracle = nullptr;
  SourcePasses* passes = nullptr;

  [[nodiscard]] Tools tools() const { return passes; }
  static SourceSize size_of(const Source& source) { return source.size; }
  /// Its uncompiled run is part of its check, so that those run side by side too.
  static std::optional<Source> validated(Source candidate, const Source& /*best*/) {
    return candidate;
  }
  [[nodiscard]] search::Check check_of(const Source& source, const Symptom& /*wanted*/) const;
  /// Ending a check would end a worker that took seconds to import the program's libraries.
  static bool is_slow_to_check(const Source& /*source*/) { return false; }
  static bool has_cheap_checks(const FailingSource& /*best*/) { return true; }
};

}  // namespace torch_reduce
