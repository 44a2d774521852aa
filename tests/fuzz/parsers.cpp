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

void try_program(std::string_view text) {
  Program program;
  try {
    program = parse_program(text);
  } catch (const Error&) {
    return;
  }
  const auto written = nlohmann::json(program).dump();
  if (nlohmann::json(parse_program(written)).dump() != written) std::abort();
  if (program.inputs().size() > program.bases.size() + program.calls.size()) std::abort();
}

}  // namespace
}  // namespace torch_reduce

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  torch_reduce::try_input_spec(text);
  torch_reduce::try_program(text);
  return 0;
}
