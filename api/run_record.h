#pragma once

#include "api/monitor.h"
#include "api/reproducer_files.h"
#include "oracles/compiler_oracle.h"
#include "report/run_folder.h"

namespace torch_reduce {

/// What the best program still has of the user's own tensors.
struct Lineage {
  std::optional<Program> original;  ///< The smallest program that has them all.
  bool changed_tensors = false;
};

/// The programs that a run has accepted. The best of them is always whole in the run's folder,
/// with what a later run needs to resume from it.
class RunRecord {
 public:
  RunRecord(const RunFolder& folder, const Options& options, ReproducerStyle style, Lineage lineage,
            Crew& crew, Monitor& monitor, Findings& findings);

  /// An interruption leaves the result before, in the folder and in the findings.
  void accept(const Failing& failing, bool changes_tensors);
  /// Drops the programs after that one, and writes its reproducer in that style.
  void settle_on(size_t index, const ReproducerStyle& style);
  /// Adds model.pt2, which takes too long to write for each edit.
  void publish_exported();
  /// Adds those that the backend describes, such as model.onnx.
  void publish_backend_files(CompilerOracle& oracle);

  /// Forgets heavy programs between the first and the best, and removes the files of tensors that
  /// no other needs. No check may be running.
  void collect_store();

  /// The best last.
  [[nodiscard]] std::vector<Failing>& history() { return history_; }
  /// The best program's ops on the user's own tensors; null if that tells nothing more.
  [[nodiscard]] const Program* original() const;
  [[nodiscard]] const ReproducerStyle& style() const { return style_; }
  [[nodiscard]] const RunFolder& folder() const { return folder_; }

 private:
  void publish_best(bool is_final);

  const RunFolder& folder_;
  Json saved_options_;
  bool is_checked_by_files_;
  ReproducerStyle style_;
  Lineage lineage_;
  Crew& crew_;
  Monitor& monitor_;
  Findings& findings_;
  std::vector<Failing> history_;
};

/// Writes result.json, and the reports if there is a reproducer.
void write_results(const Findings& findings, const fs::path& folder, const Site& site);
void publish_results(const Findings& findings, const RunFolder& folder, const Site& site);
/// Says that repro.py is final, since whoever waits for it need not wait for the rest.
void announce_reproducer(Monitor& monitor, const RunFolder& folder);

}  // namespace torch_reduce
