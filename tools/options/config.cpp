#include "tools/options/config.h"

#include <fmt/format.h>
#include <yaml-cpp/depthguard.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "support/error.h"
#include "support/files.h"
#include "support/json.h"
#include "support/text.h"

namespace torch_reduce::cli {
namespace {

constexpr uintmax_t kLargestFile = 1 << 20;
// Aliases can make a small file stand for a huge tree, so nodes are counted as they are read.
constexpr int kMostNodes = 100'000;
constexpr int kDeepestNesting = 32;

size_t edit_distance(std::string_view first, std::string_view second) {
  std::vector<size_t> row(second.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : first) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const size_t replaced = diagonal + (letter == second[i - 1] ? 0 : 1);
      diagonal = std::exchange(row[i], std::min({replaced, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

/// With escapes, since the cause is often a tab or a no-break space that an editor does not show.
/// The parser may notice it a line late.
std::string escaped_lines(const std::string& text, const YAML::Mark& mark) {
  constexpr size_t kLongest = 80;
  const auto lines = split(text, '\n');
  std::vector<std::string> near;
  for (int i = std::max(mark.line - 1, 0); i <= mark.line && i < std::ssize(lines); ++i) {
    near.push_back(lines[i].substr(0, kLongest));
  }
  return Json(join(near, "\n")).dump(-1, ' ', true, Json::error_handler_t::replace);
}

class Reader {
 public:
  explicit Reader(fs::path file) : file_(std::move(file)) {}

  [[nodiscard]] YAML::Node load() const {
    if (!fs::is_regular_file(file_)) throw Error("the file " + file_.string() + " does not exist");
    if (fs::file_size(file_) > kLargestFile) {
      throw Error(file_.string() + " is larger than the limit of 1 MiB");
    }
    const std::string text = read_file(file_);
    try {
      auto documents = YAML::LoadAll(text);
      std::erase_if(documents, [](const YAML::Node& document) { return document.IsNull(); });
      if (documents.size() > 1) fail(documents[1], "a second document starts here; keep one");
      return documents.empty() ? YAML::Node() : documents[0];
    } catch (const YAML::DeepRecursion&) {
      throw Error(fmt::format("{} nests more than {} levels, which is the limit", file_.string(),
                              kDeepestNesting));
    } catch (const YAML::Exception& problem) {
      throw Error(fmt::format("{}:{}: not valid YAML: {}, near {}", file_.string(),
                              problem.mark.line + 1, problem.msg,
                              escaped_lines(text, problem.mark)));
    }
  }

  [[noreturn]] void fail(const YAML::Node& place, const std::string& problem) const {
    if (file_.empty()) throw Error(problem);
    throw Error(fmt::format("{}:{}: {}", file_.string(), place.Mark().line + 1, problem));
  }

  void apply(const YAML::Node& map, Request& request, int depth = 0) {
    if (!map.IsMap()) fail(map, "expected options as 'name: value' lines");
    count(map, depth);
    if (const auto merged = map["<<"]) apply(merged, request, depth + 1);
    std::set<std::string> seen;
    for (const auto& entry : map) {
      const auto name = replace_all(entry.first.Scalar(), "_", "-");
      if (!seen.insert(name).second) fail(entry.first, "'" + name + "' is given twice");
      if (name == "<<") continue;
      const OptionSpec* spec = name == "json" || name == "ray" ? nullptr : &find(name, entry.first);
      try {
        if (entry.second.IsNull()) throw Error("it has no value");
        if (spec != nullptr) {
          spec->set(request.options, values(*spec, entry.second));
        } else if (name == "json") {
          request.json = is_on(entry.second);
        } else {
          request.ray = scalar(entry.second);
        }
      } catch (const Error& problem) {
        fail(entry.first, name + ": " + problem.what());
      }
    }
  }

  [[nodiscard]] std::string resolved(const std::string& path) const {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread runs yet.
    const char* home = std::getenv("HOME");
    if (path.starts_with("~/") && home != nullptr) return home + path.substr(1);
    return file_.parent_path() / path;
  }

 private:
  void count(const YAML::Node& node, int depth) {
    if (++nodes_ > kMostNodes || depth > kDeepestNesting) {
      fail(node, fmt::format("more than {} values or {} levels, which is the limit", kMostNodes,
                             kDeepestNesting));
    }
  }

  [[nodiscard]] const OptionSpec& find(const std::string& name, const YAML::Node& key) const {
    const auto table = option_table();
    const auto& nearest = *std::ranges::min_element(table, {}, [&](const OptionSpec& spec) {
      return edit_distance(name.substr(0, 64), spec.name);
    });
    if (nearest.name == name) return nearest;
    fail(key, fmt::format("unknown key '{}'; did you mean '{}'?", key.Scalar(),
                          name == "model" ? "source" : nearest.name));
  }

  static std::string scalar(const YAML::Node& node) {
    if (!node.IsScalar()) throw Error("expected one value");
    return node.Scalar();
  }

  static std::vector<std::string> scalars(const YAML::Node& node) {
    if (!node.IsSequence()) return {scalar(node)};
    std::vector<std::string> items;
    for (const auto& item : node) items.push_back(scalar(item));
    return items;
  }

  Json to_json(const YAML::Node& node, int depth) {
    count(node, depth);
    Json json = node.IsMap() ? Json::object() : Json::array();
    if (node.IsMap()) {
      for (const auto& entry : node) json[entry.first.Scalar()] = to_json(entry.second, depth + 1);
    } else if (node.IsSequence()) {
      for (const auto& item : node) json.push_back(to_json(item, depth + 1));
    } else if (node.IsNull()) {
      return nullptr;
    } else if (bool flag = false; node.Tag() != "!" && YAML::convert<bool>::decode(node, flag)) {
      return flag;
    } else {
      json = Json::parse(node.Scalar(), nullptr, false);
      if (node.Tag() == "!" || !json.is_number()) return node.Scalar();  // "!" marks quotes.
    }
    return json;
  }

  static bool is_on(const YAML::Node& node) {
    bool flag = node.Scalar() == "1";
    if (!flag && node.Scalar() != "0" && !YAML::convert<bool>::decode(node, flag)) {
      throw Error("expected true or false");
    }
    return flag;
  }

  std::vector<std::string> values(const OptionSpec& spec, const YAML::Node& node) {
    if (spec.takes<bool>()) return {is_on(node) ? "true" : "false"};
    if (spec.name == "command" && !node.IsSequence())
      throw Error("expected a list, such as [python, -m, train]");
    std::vector<std::string> items;
    if (spec.takes<OptionSpec::Keywords>() && node.IsMap()) {
      for (const auto& entry : node) {
        items.push_back(entry.first.Scalar() + "=" + to_text(to_json(entry.second, 0)));
      }
      return items;
    }
    const bool takes_several =
        spec.takes<OptionSpec::Texts>() || spec.takes<OptionSpec::Keywords>();
    items = takes_several ? scalars(node) : std::vector{scalar(node)};
    for (auto& item : items) {
      if (spec.names_file(item)) item = resolved(item);
    }
    return items;
  }

  fs::path file_;
  int nodes_ = 0;
};

}  // namespace

void apply_config(const fs::path& file, Request& request) {
  Reader reader(file);
  if (const auto root = reader.load(); !root.IsNull()) reader.apply(root, request);
}

void apply_config_text(const std::string& text, Request& request) {
  Reader({}).apply(YAML::Load(text), request);
}

std::vector<Request> read_batch_list(const fs::path& file, const Request& defaults) {
  Reader reader(file);
  const auto root = reader.load();
  if (!root.IsSequence()) {
    throw Error(file.string() + ": expected a list of models, each starting with '- '");
  }
  std::vector<Request> requests;
  for (const auto& entry : root) {
    Request request = defaults;
    request.options.source = entry.IsScalar() ? reader.resolved(entry.Scalar()) : "";
    if (!entry.IsScalar()) reader.apply(entry, request);
    if (request.options.source.empty()) reader.fail(entry, "this entry has no 'source'");
    requests.push_back(std::move(request));
  }
  return requests;
}

}  // namespace torch_reduce::cli
