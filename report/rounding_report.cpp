#include "report/rounding_report.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "minifier/rounding/rounding.h"
#include "report/phrases.h"
#include "support/json.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

constexpr size_t kRowsInSummary = 3;
constexpr size_t kRowsInPage = 12;
constexpr double kLeastShareShown = 0.01;
constexpr double kShareOfOneModule = 0.9;

double share_of(const Json& row) {
  return row.at("share");
}

std::vector<Json> largest_rows(const Json& result, size_t most) {
  std::vector<Json> rows = result.at("rounding");
  std::ranges::stable_sort(rows, std::greater{}, share_of);
  while (rows.size() > most || (rows.size() > 1 && share_of(rows.back()) < kLeastShareShown)) {
    rows.pop_back();
  }
  return rows;
}

std::string percent_of(const Json& share) {
  return share.is_null() ? "" : fmt::format("{:.0f}%", 100 * share.get<double>());
}

std::string line_of_row(const Json& row) {
  const fs::path file = row.at("file");
  return file.empty() ? "" : fmt::format("{}:{}", file.filename().string(), row.value("line", 0));
}

std::string place_of_row(const Json& row) {
  std::vector<std::string> parts = {row.at("op"), row.at("module")};
  std::erase(parts, "");
  const std::string line = line_of_row(row);
  return (parts.empty() ? "several modules" : join(parts, " in ")) +
         (line.empty() ? "" : " (" + line + ")");
}

/// Empty unless nearly all of the error arises in one.
std::string one_module(const Json& result) {
  const Json& rows = result.at("rounding");
  auto parts = split(largest_rows(result, 1).at(0).at("module").get<std::string>(), '.');
  for (; !parts.empty(); parts.pop_back()) {
    double inside = 0;
    for (const Json& row : rows) {
      if (lies_in(row.at("module"), join(parts, "."))) inside += share_of(row);
    }
    if (inside > kShareOfOneModule) {
      return fmt::format("{} of it in {}", percent_of(inside), join(parts, "."));
    }
  }
  return "";
}

/// The error after each row, on a scale of powers of ten.
Json error_plot(const Json& rows) {
  // In pixels, as the template draws the frame.
  constexpr double kLeft = 50;
  constexpr double kWidth = 700;
  constexpr double kTop = 10;
  constexpr double kHeight = 200;
  constexpr int kMostDecades = 9;
  std::vector<double> powers;
  for (const Json& row : rows) {
    for (const Json& error : {row.at("eager_error"), row.at("compiled_error")}) {
      if (error.is_number() && error > 0) powers.push_back(std::log10(error.get<double>()));
    }
  }
  if (powers.empty()) return nullptr;
  const int top = static_cast<int>(std::floor(std::ranges::max(powers))) + 1;
  const int bottom =
      std::max(static_cast<int>(std::floor(std::ranges::min(powers))), top - kMostDecades);
  const auto height_of = [&](double power) {
    return std::lround(kTop + (kHeight * (top - std::fmax(power, bottom)) / (top - bottom)));
  };
  Json plot = {{"ticks", Json::array()}, {"sides", Json::array()}};
  for (int power = bottom; power <= top; ++power) {
    plot["ticks"].push_back({{"y", height_of(power)}, {"label", fmt::format("1e{}", power)}});
  }
  for (const std::string side : {"eager", "compiled"}) {
    Json points = Json::array();
    for (const Json& row : rows) {
      const Json& error = row.at(side + "_error");
      if (error.is_null()) continue;
      const double along = (double(points.size()) + 0.5) / double(rows.size());
      points.push_back({{"x", std::lround(kLeft + (kWidth * along))},
                        {"y", height_of(std::log10(error.get<double>()))},
                        {"label", fmt::format("{}: {:.2g}", place_of_row(row), double(error))}});
    }
    if (!points.empty()) plot["sides"].push_back({{"side", side}, {"points", points}});
  }
  return plot;
}

}  // namespace

std::vector<std::string> rounding_table(const Json& result) {
  const auto rows = largest_rows(result, kRowsInSummary);
  if (rows.empty()) return {};
  const bool compiles = !rows[0].at("compiled_share").is_null();
  const auto line = [&](const std::string& eager, const std::string& compiled, const auto& rest) {
    return fmt::format("{:>5}  {:>{}}{}", eager, compiles ? compiled + "  " : "", compiles ? 10 : 0,
                       rest);
  };
  const std::string module = one_module(result);
  std::vector lines = {
      line("eager", "compiled",
           "share of the error against fp64" + (module.empty() ? "" : ", with " + module))};
  for (const Json& row : rows) {
    lines.push_back(line(percent_of(row.at("eager_share")), percent_of(row.at("compiled_share")),
                         place_of_row(row)));
  }
  return lines;
}

std::vector<std::string> dropped_casts(const Json& result) {
  std::vector<std::string> sentences;
  for (const Json& row : result.at("rounding")) {
    if (row.at("dropped_cast").is_null()) continue;
    const std::string line = line_of_row(row);
    sentences.push_back(fmt::format("the compiler leaves out the cast to {}{}",
                                    row["dropped_cast"].get<std::string>(),
                                    line.empty() ? "" : " at " + line));
  }
  return sentences;
}

std::string rounding_section(const Json& result, const Installation& installation) {
  if (result.at("rounding").empty()) return "";
  Json rows = Json::array();
  for (const Json& row : largest_rows(result, kRowsInPage)) {
    rows.push_back({{"place", place_of_row(row)},
                    {"eager", percent_of(row.at("eager_share"))},
                    {"compiled", percent_of(row.at("compiled_share"))}});
  }
  return installation.render("rounding.html.mustache",
                             {{"rows", rows},
                              {"compiles", !result["rounding"][0].at("compiled_share").is_null()},
                              {"one_module", one_module(result)},
                              {"dropped_casts", dropped_casts(result)},
                              {"plot", error_plot(result["rounding"])}});
}

std::string noise_page(const Json& result, const Installation& installation) {
  Json workarounds = result.at("ways_out");
  for (Json& each : workarounds) {
    each.update({{"proof", proof_of(each)}, {"speed", speed_of(each, result)}});
  }
  return installation.render("noise.html.mustache",
                             {{"style", installation.render("style.css.mustache", Json::object())},
                              {"source", result.at("source")},
                              {"pytorch", result.at("pytorch")},
                              {"message", result.at("message")},
                              {"figures", figures_of(result)},
                              {"notes", result.at("notes")},
                              {"workarounds", workarounds},
                              {"rounding", rounding_section(result, installation)}});
}

}  // namespace torch_reduce
