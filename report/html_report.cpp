#include "report/html_report.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "report/phrases.h"
#include "report/rounding_report.h"
#include "support/json.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

/// Places inputs, ops and outputs in rows by their depth in the graph.
class GraphPicture {
 public:
  explicit GraphPicture(const Json& program) {
    for (const auto& input : program.at("inputs")) {
      add("input", input["name"], input["type"], Json::array(), Json::array({input}));
    }
    for (const auto& op : program.at("ops")) {
      const Json& results = op.at("results");
      add("op", op.at("op"), results.empty() ? Json("in place") : results[0]["type"],
          op.at("operands"), results);
    }
    for (const auto& output : program.at("outputs")) {
      add("output", "output", output["type"], Json::array({output}), Json::array());
    }
  }

  [[nodiscard]] Json fields() const {
    if (nodes_.empty() || nodes_.size() > kMostNodes) return nullptr;
    const int widest = std::ranges::max(row_lengths_);
    const auto left = [&](const Node& node) {
      return ((node.column * 2) + widest - row_lengths_[node.row]) * kColumn / 2;
    };
    Json nodes = Json::array();
    Json edges = Json::array();
    for (const Node& node : nodes_) {
      nodes.push_back({{"x", left(node)},
                       {"y", node.row * kRow},
                       {"role", node.role},
                       {"label", node.label},
                       {"type", node.type}});
      for (const size_t source : node.sources) {
        const Node& from = nodes_[source];
        // An edge that skips rows bows out, to pass beside the boxes between.
        const int bow = node.row - from.row > 1 ? kColumn * 2 / 3 : 0;
        edges.push_back({{"x1", left(from) + (kColumn / 2)},
                         {"y1", (from.row * kRow) + kBox},
                         {"bx", ((left(from) + left(node) + kColumn) / 2) + bow},
                         {"by", (((from.row + node.row) * kRow) + kBox) / 2},
                         {"x2", left(node) + (kColumn / 2)},
                         {"y2", (node.row * kRow) - 2}});
      }
    }
    return {{"nodes", nodes},
            {"edges", edges},
            {"width", (widest * kColumn) + 20},
            {"height", (std::ssize(row_lengths_) * kRow) - kRow + kBox + 4}};
  }

 private:
  static constexpr size_t kMostNodes = 60;
  // In pixels, as the template draws a box.
  static constexpr int kColumn = 170;
  static constexpr int kRow = 72;
  static constexpr int kBox = 42;

  struct Node {
    std::string role;
    Json label;
    Json type;
    int row = 0;
    int column = 0;
    std::vector<size_t> sources;
  };

  void add(const char* role, const Json& label, const Json& type, const Json& operands,
           const Json& results) {
    Node node{role, label, type};
    for (const auto& operand : operands) {
      const size_t source = makers_.at(operand.at("name"));
      node.sources.push_back(source);
      node.row = std::max(node.row, nodes_[source].row + 1);
    }
    row_lengths_.resize(std::max<size_t>(row_lengths_.size(), node.row + 1));
    node.column = row_lengths_[node.row]++;
    for (const auto& result : results) makers_[result.at("name")] = nodes_.size();
    nodes_.push_back(std::move(node));
  }

  std::vector<Node> nodes_;
  std::vector<int> row_lengths_;
  std::map<std::string, size_t> makers_;
};

Json map_picture(const Json& difference) {
  if (difference.is_null() || difference.at("map").empty()) return nullptr;
  if (difference["map"] == Json::array({"#"})) return nullptr;
  const auto rows = difference["map"].get<std::vector<std::string>>();
  Json cells = Json::array();
  for (size_t y = 0; y < rows.size(); ++y) {
    for (size_t x = 0; x < rows[y].size(); ++x) {
      cells.push_back({{"x", x}, {"y", y}, {"state", rows[y][x] == '#' ? "wrong" : "right"}});
    }
  }
  const size_t columns = rows[0].size();
  return {{"cells", cells},
          {"columns", columns},
          {"rows", rows.size()},
          {"width", std::min<size_t>(columns * 24, 640)},
          {"sizes", to_text(difference.at("sizes"))},
          {"wrong", difference.at("wrong_elements")}};
}

Json size_strips(const Json& conditions) {
  Json strips = Json::array();
  for (const auto& condition : conditions) {
    if (condition.at("factor") == "size") strips.push_back(condition);
  }
  return strips;
}

/// The guilty line, and more faintly those of the other ops that are left.
Json source_view(const Json& result) {
  const Json& excerpt = result.at("excerpt");
  if (excerpt.is_null()) return nullptr;
  Json lines = Json::array();
  int number = excerpt.at("first_line");
  for (const auto& text : excerpt.at("lines")) {
    const bool has_op = std::ranges::any_of(result.at("program").at("ops"), [&](const Json& op) {
      return op.at("file") == excerpt.at("file") && op.at("line") == number;
    });
    const bool is_guilty = excerpt.at("line") == number;
    lines.push_back({{"number", number++},
                     {"code", text},
                     {"is_guilty", is_guilty},
                     {"is_involved", has_op && !is_guilty}});
  }
  return {{"source_lines", lines}};
}

Json diff_view(const Json& culprit) {
  Json lines = Json::array();
  for (const std::string& line : split(culprit.at("diff").get<std::string>(), '\n')) {
    lines.push_back(
        {{"code", line}, {"is_wrong", line.starts_with('-')}, {"is_right", line.starts_with('+')}});
  }
  return lines;
}

/// The workarounds, and under them the times to hold theirs against.
Json workarounds_view(const Json& result) {
  const Json& workarounds = result.at("ways_out");
  if (workarounds.empty()) return nullptr;
  const Json& speeds = result.at("speeds");
  Json rows = Json::array();
  for (const auto& each : workarounds) {
    const Json& file = each.at("file");
    rows.push_back({{"change", each.at("change")},
                    {"pasted", each.at("lines")},
                    {"file_name", file.is_null() ? Json() : Json(fs::path(file).filename())},
                    {"line", each.at("line")},
                    {"proof", proof_of(each)},
                    {"in_patch", each.at("in_patch")},
                    {"seconds", each.at("seconds")}});
  }
  if (!speeds.is_null()) {
    for (const auto& [side, name] :
         {std::pair{"compiled", "compiled, with the fault"}, {"eager", "no compilation"}}) {
      if (speeds.at(side).is_null()) continue;
      rows.push_back({{"change", name}, {"is_baseline", true}, {"seconds", speeds[side]}});
    }
  }
  const auto seconds = [](const Json& row) {
    return row.at("seconds").is_number() ? row["seconds"].get<double>() : 0.0;
  };
  const double longest = seconds(*std::ranges::max_element(rows, {}, seconds));
  for (auto& row : rows) {
    row["time"] = duration_of(row["seconds"]);
    row["percent"] = longest > 0 ? std::lround(100 * seconds(row) / longest) : 0;
  }
  return {{"rows", rows}, {"timed", speeds.is_null() ? Json() : speeds.at("of")}};
}

}  // namespace

std::string html_report(const Json& result, const Installation& installation) {
  Json fields = common_fields(result);
  fields["kind"] = result.at("symptom").at("kind");
  fields["source"] = result.at("source");
  fields["ops"] = result.at("program").at("ops");
  for (auto& op : fields["ops"]) op["file_name"] = fs::path(op.at("file")).filename();
  fields["has_ops"] = !fields["ops"].empty();
  if (Json location = result.at("location"); !location.is_null()) {
    location["file_name"] = fs::path(location.at("file")).filename();
    location["has_call"] = location.at("call") > 0;
    fields["location"] = location;
  }
  fields["excerpt"] = source_view(result);
  if (Json& culprit = fields["culprit"]; !culprit.is_null()) {
    culprit["diff_lines"] = diff_view(culprit);
    culprit["users_lines"] = result.at("culprit").at("lines");
    for (auto& line : culprit["users_lines"])
      line["file_name"] = fs::path(line.at("file")).filename();
  }
  fields["workarounds"] = workarounds_view(result);
  fields["ways_tried"] = result.at("ways_tried");
  fields["has_ways_tried"] = !fields["ways_tried"].empty();
  fields["history"] = result.at("releases");
  fields["graph"] = GraphPicture(result["program"]).fields();
  fields["map"] = map_picture(result["symptom"].at("difference"));
  fields["strips"] = size_strips(result.at("conditions"));
  fields["style"] = installation.render("style.css.mustache", Json::object());
  fields["rounding"] = rounding_section(result, installation);
  return installation.render("report.html.mustache", fields);
}

}  // namespace torch_reduce
