#include "tests/fuzz/parsers.h"

#include <cstdlib>
#include <nlohmann/json.hpp>

#include "graph/input_spec.h"
#include "graph/serialise.h"
#include "support/error.h"

namespace torch_reduce {
namespace {

void try_input_spec(std::string_view text) {
  try {
    if (element_count(parse_input_spec(text).sizes) < 0) std::abort();
  } catch (const Error&) {
    return;
  }
}

void try_graph(std::string_view text) {
  Graph graph;
  try {
    graph = parse_graph(text);
  } catch (const Error&) {
    return;
  }
  const auto written = nlohmann::json(graph).dump();
  if (nlohmann::json(parse_graph(written)).dump() != written) std::abort();
  if (graph.inputs().size() > graph.bases.size() + graph.calls.size()) std::abort();
}

}  // namespace
}  // namespace torch_reduce

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  torch_reduce::try_input_spec(text);
  torch_reduce::try_graph(text);
  return 0;
}
