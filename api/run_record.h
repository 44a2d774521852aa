#pragma once

#include "api/session.h"
#include "report/run_folder.h"

namespace torch_reduce {

/// The programs that a run has accepted. The best of them is always whole in the run's folder,
/// with what a later run needs to resume from it.
class RunRecord {
 public:
  RunRecord(Session& session, const RunFolder& folder);

  /// Continues from what `RunFolder::load_state` gave. Throws Error.
  void restore(const nlohmann::json& saved);
  void accept(const Failing& failing, bool changes_tensors);
  /// Drops the programs after that one, and writes its reproducer in that style.
  void settle_on(size_t index, const ReproducerStyle& style);
  /// Writes result.json and the reports.
  void write_results();

  /// The best last.
  [[nodiscard]] std::vector<Failing>& history() { return history_; }
  /// The best program's ops on the user's own tensors; null if that tells nothing more.
  [[nodiscard]] const Program* original() const;
  [[nodiscard]] const ReproducerStyle& style() const { return style_; }
  [[nodiscard]] const RunFolder& folder() const { return folder_; }
  [[nodiscard]] bool has_reproducer() const { return has_reproducer_; }

 private:
  Program restored(const nlohmann::json& saved);
  void publish_best();
  void write_model(const Program& program, const fs::path& folder);
  void save_state();

  Session& session_;
  Workbench& bench_;
  const RunFolder& folder_;
  ReproducerStyle style_;
  std::vector<Failing> history_;
  std::optional<Program> original_;  // The smallest that still has the user's own tensors.
  bool changed_tensors_ = false;
  bool has_reproducer_ = false;
};

}  // namespace torch_reduce
