#include "tools/cli/batch_sources.h"

#include <algorithm>
#include <set>

#include "support/error.h"
#include "support/files.h"
#include "support/text.h"
#include "tools/options/config.h"

namespace torch_reduce::cli {
namespace {

bool is_inputs_file(const fs::path& file) {
  const auto stem = file.stem().string();
  return stem == "inputs" || stem.ends_with(".inputs") || stem.ends_with("_inputs");
}

fs::path inputs_beside(const fs::path& model) {
  const auto stem = model.stem().string();
  for (const auto& name : {stem + ".inputs", stem + "_inputs", std::string("inputs")}) {
    for (const char* ending : {".pt", ".safetensors", ".npz", ".npy"}) {
      if (auto file = model.parent_path() / (name + ending); fs::exists(file)) return file;
    }
  }
  return {};
}

Options options_for(const fs::path& model, Request request) {
  Options& options = request.options;
  if (const auto own = fs::path(model).replace_extension(".yaml"); fs::exists(own)) {
    apply_config(own, request);
  }
  options.source = model;
  const bool needs_inputs = ending_of(model) != ".py" && ending_of(model) != ".pt2";
  if (needs_inputs && options.inputs.empty() && options.input_specs.empty()) {
    options.inputs = inputs_beside(model);
  }
  return options;
}

void search(const fs::path& folder, std::vector<fs::path>& models) {
  const std::set<fs::path> entries(fs::directory_iterator(folder), {});
  std::vector<fs::path> saved;
  std::vector<fs::path> scripts;
  for (const auto& path : entries) {
    // Earlier results are no new models.
    const bool is_result =
        fs::exists(path / ".torch-reduce") || fs::exists(path / ".torch-reduce-batch");
    if (path.filename().string().starts_with('.') || is_result || is_inputs_file(path)) continue;
    const bool has_twin = entries.contains(fs::path(path).replace_extension(".pt"));
    if (fs::is_directory(fs::symlink_status(path))) {
      search(path, models);
    } else if (ending_of(path) == ".pt" || (ending_of(path) == ".pt2" && !has_twin)) {
      saved.push_back(path);
    } else if (ending_of(path) == ".py" && contains(read_file(path), "torch.compile")) {
      scripts.push_back(path);
    }
  }
  std::ranges::copy(saved.empty() ? scripts : saved, std::back_inserter(models));
}

}  // namespace

std::vector<Options> find_models(const std::vector<std::string>& sources, const Request& defaults) {
  std::vector<Options> found;
  for (const fs::path source : sources) {
    if (ending_of(source) == ".yaml" || ending_of(source) == ".yml") {
      for (const auto& entry : read_batch_list(source, defaults)) {
        const Options beside = options_for(entry.options.source, entry);
        found.push_back(entry.options);
        if (entry.options.inputs.empty() && entry.options.input_specs.empty()) {
          found.back().inputs = beside.inputs;
        }
      }
      continue;
    }
    std::vector<fs::path> models;
    if (!fs::is_directory(source)) {
      models.push_back(source);
    } else if (search(source, models); models.empty()) {
      throw Error("the folder " + source.string() + " holds no .pt, .pt2 or script that compiles");
    }
    for (const auto& model : models) found.push_back(options_for(model, defaults));
  }
  return found;
}

}  // namespace torch_reduce::cli
