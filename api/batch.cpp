// Many models, each in a run folder of its own under one index.

#include <fmt/format.h>

#include <algorithm>

#include "oracles/backend.h"
#include "report/batch_index.h"
#include "report/migrate.h"
#include "report/reports.h"
#include "report/run_folder.h"
#include "session/options.h"
#include "support/error.h"
#include "support/json.h"
#include "support/text.h"
#include "workers/worker.h"
#include "workers/workspace.h"

namespace torch_reduce {
namespace {

constexpr const char* kMarker = ".torch-reduce-batch";

/// By content and options, so that a second run knows which models are new or changed.
std::string folder_name(const Options& options, std::string (*digest)(std::string_view)) {
  constexpr size_t kLongestName = 48;
  Json identity = as_config(options);
  // The folders of a batch from before that option must be found again.
  if (options.workaround) identity.erase("no_workaround");
  for (const char* key : {"source", "inputs", "setup"}) {
    if (identity.contains(key)) identity[key] = digest(read_file(identity[key].get<std::string>()));
  }
  if (const auto file = Backend::named(options.backend).companion; !file.empty()) {
    identity["backend_file"] = digest(read_file(file));
  }
  auto name =
      options.source.parent_path().filename().string() + "-" + options.source.stem().string();
  std::ranges::replace_if(
      name, [](unsigned char letter) { return std::isalnum(letter) == 0; }, '-');
  name.erase(0, name.find_first_not_of('-'));
  return fmt::format("models/{}-{}", name.substr(0, kLongestName),
                     digest(to_text(identity)).substr(0, 8));
}

class BatchRun {
 public:
  explicit BatchRun(const Batch& batch) : batch_(batch), folder_(fs::absolute(batch.output)) {
    if (fs::exists(folder_) && !fs::exists(folder_ / kMarker) &&
        !(fs::is_directory(folder_) && fs::is_empty(folder_))) {
      throw Error(batch.output.string() +
                  " exists and is not an earlier batch, so it stays as it "
                  "is. Choose another folder with -o.");
    }
    if (fs::create_directories(folder_ / kMarker)) write_file(folder_ / kMarker / "format", "2\n");
    lock_ = lock_folder(folder_ / kMarker);
    for (const Options& model : batch.models) add(model);
  }

  BatchResult run() {
    std::string status = "finished";
    try {
      write_index("running");
      batch_.ray.empty() ? run_here() : run_on_ray();
    } catch (const Stopped&) {
      status = "interrupted";
    }
    const Json index = write_index(status);
    const Json& counts = index.at("counts");
    return {status,
            std::ssize(index.at("groups")),
            counts.at("mismatch"),
            counts.at("match"),
            counts.at("noise"),
            counts.at("error"),
            to_text(index, 2)};
  }

 private:
  void add(const Options& given) {
    BatchEntry& entry = entries_.emplace_back(BatchEntry{.source = given.source});
    try {
      Options options = checked(given);
      entry.folder = folder_name(options, digest);
      if (!fs::exists(folder_ / kMarker / "format")) {
        const auto earlier = folder_name(options, digest_of_first_batches);
        if (fs::exists(folder_ / earlier)) entry.folder = earlier;
      }
      options.output = folder_ / entry.folder;
      read_back(entry);
      if (entry.result.is_null() || entry.result.at("status") != "finished") {
        left_.emplace(entry.folder, std::move(options));
      }
    } catch (const std::exception& problem) {
      entry.error = problem.what();
    }
  }

  void read_back(BatchEntry& entry) const {
    if (fs::exists(folder_ / entry.folder / "result.json")) {
      entry.result = read_result(folder_ / entry.folder);
    }
  }

  void conclude(const std::string& folder, const std::string& error) {
    ++done_;
    for (auto& entry : entries_) {
      if (entry.folder != folder) continue;
      read_back(entry);
      entry.error = entry.result.is_null() && error.empty() ? "no result in the time limit" : error;
    }
    write_index("running");
  }

  void announce(Progress progress) const {
    progress.phase = fmt::format("{} of {} done; {}", done_, left_.size(), progress.phase);
    if (batch_.on_progress) batch_.on_progress(progress);
  }

  void run_here() {
    if (left_.empty()) return;
    const Options& first = left_.begin()->second;
    const auto workers = make_workers(first.cache, first.lasting_cache);
    for (auto [folder, options] : left_) {
      if (RunFolder::can_resume(options.output)) {
        options = {.source = options.output,
                   .predicate = options.predicate,
                   .jobs = options.jobs,
                   .time_limit = options.time_limit};
      }
      options.workers = workers;
      options.stop = batch_.stop;
      options.on_progress = [this](const Progress& progress) { announce(progress); };
      std::string error;
      try {
        reduce(options);
      } catch (const std::exception& problem) {
        error = problem.what();
      }
      if (batch_.stop.stop_requested()) throw Stopped();
      conclude(folder, error);
    }
  }

  /// python/torch_reduce/ray_batch.py answers each message with the next task that has ended.
  void run_on_ray() {
    if (left_.empty()) return;
    Json message = Json::array();
    for (const auto& [folder, options] : left_) {
      Json config = as_config(options, /*all=*/true);
      if (!names_backend(options)) config.erase("backend");
      if (!options.cache.empty()) config["cache"] = fs::absolute(options.cache);
      message.push_back({{"name", folder}, {"output", options.output}, {"options", config}});
    }
    const Scratch scratch;
    Worker driver({{installation_.own_python, "-m", "torch_reduce.ray_batch", batch_.ray}},
                  scratch.path());
    for (; done_ < left_.size(); message = Json::object()) {
      announce({.phase = "waiting for Ray", .is_milestone = true});
      const auto reply = driver.ask(message, Seconds::max(), batch_.stop);
      if (reply.end != Reply::End::answered) {
        throw Error(fmt::format("cannot use Ray at {}: {}", batch_.ray, reply.problem));
      }
      conclude(reply.message.at("name"), reply.message.at("error"));
    }
  }

  Json write_index(const std::string& status) {
    Json index = batch_index(entries_, status);
    write_file(folder_ / "index.json", to_text(index, 2) + "\n");
    write_file(folder_ / "index.md", batch_index_markdown(index, installation_));
    return index;
  }

  const Batch& batch_;
  fs::path folder_;
  Installation installation_ = Installation::find();
  Descriptor lock_;
  std::vector<BatchEntry> entries_;
  std::map<std::string, Options> left_;  // By folder.
  size_t done_ = 0;
};

}  // namespace

BatchResult reduce_all(const Batch& batch) {
  if (batch.models.empty()) throw Error("the batch has no models");
  return BatchRun(batch).run();
}

}  // namespace torch_reduce
