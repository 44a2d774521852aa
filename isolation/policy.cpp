#include "isolation/policy.h"

#include <fstream>

#include "support/json.h"
#include "support/text.h"

namespace torch_reduce::isolation {

TORCH_REDUCE_FIELDS(Policy, writable, placed, hidden, has_network)

void write_policy(const fs::path& folder, const Policy& policy) {
  write_file(folder / "policy.json", to_text(policy));
  write_file(folder / "refusals", "");
}

Policy read_policy(const fs::path& folder) {
  return Json::parse(read_file(folder / "policy.json"));
}

void add_refusal(const fs::path& folder, const std::string& what) {
  std::ofstream(folder / "refusals", std::ios::app) << first_line(what) << "\n";
}

std::vector<std::string> read_refusals(const fs::path& folder) {
  return split(read_file(folder / "refusals"), '\n');
}

}  // namespace torch_reduce::isolation
