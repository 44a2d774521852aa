#include "report/run_folder.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <fstream>

#include "oracles/serialise.h"
#include "report/findings.h"
#include "report/migrate.h"
#include "report/reports.h"
#include "support/error.h"
#include "support/json.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

constexpr const char* kState = ".torch-reduce";
constexpr std::array kFilesOfARun = {
    "repro.py",    "repro_backward.py", "data.pt",   "data_backward.pt", "model.pt",
    "model.pt2",   "model.onnx",        "inputs.pt", "report.md",        "report.html",
    "result.json", "workaround.patch",  kLogFile};
constexpr std::array kFilesForCpp = {"repro.cpp", "CMakeLists.txt", "expected.pt"};

std::vector<std::string> files_of_run_in(const fs::path& folder) {
  std::vector<std::string> names(kFilesOfARun.begin(), kFilesOfARun.end());
  if (!fs::exists(folder / "result.json")) return names;
  const Json result = Json::parse(read_file(folder / "result.json"), nullptr, false);
  const auto add_listed = [&](const char* key, const auto& known) {
    const Json listed = result.contains(key) ? result[key] : Json();
    std::ranges::copy_if(known, std::back_inserter(names), [&](const char* name) {
      return std::ranges::count(listed, Json(name)) > 0;
    });
  };
  add_listed("explained_files", kExplainedFiles);
  add_listed("backend_files", kFilesForCpp);
  return names;
}

}  // namespace

bool RunFolder::holds_run(const fs::path& path) {
  return fs::is_directory(path / kState);
}

bool RunFolder::can_resume(const fs::path& path) {
  return fs::exists(path / kState / "run.json") ||
         fs::exists(path / kState / "ready" / kState / "run.json");
}

fs::path RunFolder::tensor_file(const std::string& file) {
  return fs::path(kState) / "tensors" / file;
}

fs::path RunFolder::staging_in(const fs::path& path) {
  return path / kState / "staging";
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
  // What a killed run was writing, and what it had finished writing.
  fs::remove_all(staging_in(path_));
  if (fs::exists(state_ / "ready")) move_in();
  take_back_finished_files();
}

RunFolder::~RunFolder() {
  try {
    take_back_finished_files();
  } catch (const std::exception&) {
    return;  // The next run to open the folder does it.
  }
  // A run that found nothing to write leaves no trace.
  std::error_code ignored;
  for (const auto& file : {path_ / "result.json", state_ / "run.json", state_ / "ready"}) {
    if (fs::exists(file, ignored)) return;
  }
  fs::remove_all(state_, ignored);
  if (created_) fs::remove(path_, ignored);
}

void RunFolder::require_not_written(const std::vector<fs::path>& files) const {
  for (const std::string& name : files_of_run_in(path_)) {
    std::error_code missing;
    if (std::ranges::any_of(
            files, [&](auto& file) { return fs::equivalent(file, path_ / name, missing); })) {
      throw Error(fmt::format("{} would be overwritten. Choose another folder with -o.",
                              (path_ / name).string()));
    }
  }
}

void RunFolder::publish(const Write& write) const {
  const auto staging = staging_in(path_);
  fs::create_directories(staging / kState);
  try {
    write(staging);
  } catch (const std::exception&) {
    fs::remove_all(staging);
    throw;
  }
  fs::rename(staging, state_ / "ready");
  move_in();
}

// Any part of this can be done twice.
void RunFolder::move_in() const {
  const auto ready = state_ / "ready";
  if (fs::exists(ready / kState / "run.json"))
    fs::rename(ready / kState / "run.json", state_ / "run.json");
  for (const auto& file : std::set<fs::path>(fs::directory_iterator(ready), {})) {
    if (file.filename() != kState) fs::rename(file, path_ / file.filename());
  }
  std::error_code none;
  for (const fs::path& mark : fs::directory_iterator(ready / kState, none)) {
    fs::remove(path_ / mark.filename());
  }
  fs::remove_all(ready);
}

void RunFolder::publish_run(Json state, const std::vector<fs::path>& files,
                            const Write& write) const {
  std::set<fs::path> needed;
  const auto tensors = state_ / "tensors";
  for (const fs::path& file : files) {
    needed.insert(file.filename());
    if (!fs::exists(tensors / file.filename())) share_file(file, tensors / file.filename());
  }
  state["format"] = kRunFormat;
  publish([&](const fs::path& staging) {
    write(staging);
    write_file(staging / kState / "run.json", to_text(state));
    // An empty file here marks its namesake in the folder as outdated.
    for (const std::string& name : files_of_run_in(path_)) {
      const bool stays = is_resumed_ && name == "workaround.patch";
      if (!stays && !fs::exists(staging / name)) write_file(staging / kState / name, "");
    }
  });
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
  if (!state["format"].is_number_integer() || state["format"] > kRunFormat) {
    throw Error(fmt::format(
        "{} was saved in format {}; this torch-reduce reads up to format {}. Upgrade it.",
        path_.string(), to_text(state["format"]), kRunFormat));
  }
  migrate_run(state);
  return state;
}

Json RunFolder::load_result() const try { return read_result(path_); } catch (const Error&) {
  return nullptr;
}

Error RunFolder::damaged(const std::exception& problem) const {
  return Error("the saved run in " + path_.string() + " is damaged: " + problem.what());
}

Json RunFolder::resume() try {
  Json state = load_state();
  std::ignore = state.at("check").get<InitialCheck>();
  for (const char* field : {"form", "options", "test_case", "checks", "seconds"})
    std::ignore = state.at(field);
  is_resumed_ = true;
  if (load_result()["status"] == "finished") set_finished_files_aside();
  return state;
} catch (const Json::exception& problem) {
  throw damaged(problem);
}

void RunFolder::set_finished_files_aside() const {
  const auto staging = staging_in(path_);
  fs::create_directories(staging / kState);
  share_file(state_ / "run.json", staging / kState / "run.json");
  for (const std::string& name : files_of_run_in(path_)) {
    if (fs::exists(path_ / name)) share_file(path_ / name, staging / name);
  }
  fs::rename(staging, state_ / "finished");
}

void RunFolder::take_back_finished_files() const {
  const auto finished = state_ / "finished";
  if (!fs::exists(finished / kState / "run.json")) return keep_new_files();
  const auto test_case_in = [](const fs::path& state) {
    Json saved = Json::parse(read_file(state / "run.json"));
    migrate_run(saved);
    return saved.at("test_case");
  };
  if (test_case_in(finished / kState) != test_case_in(state_)) return keep_new_files();
  fs::rename(finished, state_ / "ready");
  move_in();
}

void RunFolder::keep_new_files() const {
  fs::remove(state_ / "finished" / kState / "run.json");
  fs::remove_all(state_ / "finished");
}

void RunFolder::save_original(const Json& original) const {
  write_file(state_ / "original.json", to_text(original));
}

Json RunFolder::load_original() const {
  const auto file = state_ / "original.json";
  return fs::exists(file) ? Json::parse(read_file(file), nullptr, false) : Json();
}

void RunFolder::restore_tensors(const Store& store) const {
  for (const auto& entry : fs::directory_iterator(state_ / "tensors")) {
    share_file(entry, store.path(entry.path().filename()));
  }
}

void RunFolder::forget_checks() const {
  fs::remove(state_ / "checks.jsonl");
}

void RunFolder::log_check(const std::string& key, const Outcome& outcome) const {
  // The line break comes first, so that half a line from a killed run spoils no other.
  std::ofstream(state_ / "checks.jsonl", std::ios::app) << "\n" << to_text({key, outcome});
}

void RunFolder::replay_checks(
    const std::function<void(const std::string&, const Outcome&)>& visit) const {
  std::ifstream log(state_ / "checks.jsonl");
  for (std::string line; std::getline(log, line);) {
    auto entry = Json::parse(line, nullptr, false);
    if (!entry.is_array()) continue;
    migrate_outcome(entry.at(1));
    visit(entry[0], entry[1]);
  }
}

}  // namespace torch_reduce
