#include "report/run_folder.h"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>

#include "oracles/serialise.h"
#include "report/findings.h"
#include "support/error.h"
#include "support/json.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

constexpr const char* kState = ".torch-reduce";

}  // namespace

bool RunFolder::holds_run(const fs::path& path) {
  return fs::is_directory(path / kState);
}

bool RunFolder::can_resume(const fs::path& path) {
  return fs::exists(path / kState / "run.json");
}

RunFolder::RunFolder(const fs::path& path) : path_(fs::absolute(path)), state_(path_ / kState) {
  if (fs::exists(path_) && !holds_run(path_) && !(fs::is_directory(path_) && fs::is_empty(path_))) {
    throw Error(path.string() +
                " exists and is not an earlier run, so it stays as it is. Choose "
                "another folder with -o.");
  }
  created_ = !fs::exists(path_);
  std::error_code problem;
  fs::create_directories(state_ / "tensors", problem);
  if (problem) throw Error(fmt::format("cannot create {}: {}", path.string(), problem.message()));
  lock_ = lock_folder(state_);
  // What a killed run was writing.
  fs::remove_all(state_ / "staging");
}

RunFolder::~RunFolder() {
  // A run that found nothing to write leaves no trace.
  std::error_code ignored;
  if (fs::exists(path_ / "result.json", ignored) || fs::exists(state_ / "run.json", ignored)) {
    return;
  }
  fs::remove_all(state_, ignored);
  if (created_) fs::remove(path_, ignored);
}

void RunFolder::clear(const std::vector<fs::path>& kept) const {
  const std::vector<std::string> written = {"repro.py",  "repro_backward.py", "data.pt",
                                            "model.pt",  "inputs.pt",         "data_backward.pt",
                                            "report.md", "report.html",       "result.json"};
  for (const auto& name : written) {
    std::error_code missing;
    if (std::ranges::any_of(
            kept, [&](auto& file) { return fs::equivalent(file, path_ / name, missing); })) {
      throw Error(fmt::format("{} would be overwritten. Choose another folder with -o.",
                              (path_ / name).string()));
    }
  }
  fs::remove(state_ / "run.json");
  fs::remove(state_ / "checks.jsonl");
  for (const auto& name : written) fs::remove(path_ / name);
}

void RunFolder::publish(const std::function<void(const fs::path&)>& write,
                        const std::vector<std::string>& outdated) const {
  const auto staging = state_ / "staging";
  fs::remove_all(staging);
  fs::create_directory(staging);
  try {
    write(staging);
  } catch (const std::exception&) {
    fs::remove_all(staging);
    throw;
  }
  std::set<fs::path> written;
  for (const auto& entry : fs::directory_iterator(staging)) written.insert(entry.path().filename());
  for (const auto& name : written) fs::rename(staging / name, path_ / name);
  for (const auto& name : outdated) {
    if (!written.contains(name)) fs::remove(path_ / name);
  }
  fs::remove(staging);
}

void RunFolder::save_state(Json state, const std::vector<const Program*>& programs,
                           const Store& store) const {
  std::set<std::string> needed;
  for (const auto* program : programs) {
    for (const auto& base : program->bases) {
      if (base.fill.kind == Fill::Kind::stored) needed.insert(base.fill.file);
    }
  }
  const auto tensors = state_ / "tensors";
  for (const auto& file : needed) {
    if (!fs::exists(tensors / file)) share_file(store.path(file), tensors / file);
  }
  state["format"] = kFormat;
  write_file(state_ / "run.json", to_text(state));
  for (const auto& entry : fs::directory_iterator(tensors)) {
    if (!needed.contains(entry.path().filename())) fs::remove(entry);
  }
}

Json RunFolder::load_state() const {
  if (!fs::exists(state_ / "run.json")) {
    throw Error("the run in " + path_.string() +
                " had found no fault yet, so there is nothing to "
                "resume. Start it again from the model.");
  }
  auto state = Json::parse(read_file(state_ / "run.json"), nullptr, false);
  if (!state.is_object()) throw Error("the saved run in " + path_.string() + " is damaged");
  if (state["format"] != kFormat) {
    throw Error(
        fmt::format("{} was saved in format {}; this torch-reduce reads format {}. Upgrade it.",
                    path_.string(), to_text(state["format"]), kFormat));
  }
  return state;
}

void RunFolder::restore_tensors(const Store& store) const {
  for (const auto& entry : fs::directory_iterator(state_ / "tensors")) {
    share_file(entry, store.path(entry.path().filename()));
  }
}

void RunFolder::log_check(const std::string& key, const Outcome& outcome) const {
  // The line break comes first, so that half a line from a killed run spoils no other.
  std::ofstream(state_ / "checks.jsonl", std::ios::app) << "\n" << to_text({key, outcome});
}

void RunFolder::replay_checks(
    const std::function<void(const std::string&, const Outcome&)>& visit) const {
  std::ifstream log(state_ / "checks.jsonl");
  for (std::string line; std::getline(log, line);) {
    const auto entry = Json::parse(line, nullptr, false);
    if (entry.is_array()) visit(entry.at(0), entry.at(1));
  }
}

}  // namespace torch_reduce
