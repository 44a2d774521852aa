#include <fmt/format.h>

#include "support/error.h"
#include "support/text.h"
#include "torch_reduce/torch_reduce.h"
#include "workers/workspace.h"

namespace torch_reduce {

std::string doctor(const std::vector<std::string>& pythons) {
  const Workspace workspace;
  auto text = fmt::format("{:<19}{}\n", "torch-reduce", version());
  const std::string& obstacle = workspace.obstacle_to_isolation();
  text += fmt::format(
      "{:<19}{}\n", "Isolation",
      obstacle.empty() ? "works" : "missing (" + obstacle + "): reruns need --unconfined");
  for (const auto& python :
       pythons.empty() ? std::vector{workspace.installation().python} : pythons) {
    const auto run = run_command(workspace.python_command(python, "doctor", {}),
                                 workspace.scratch(), Seconds(600), {});
    if (!run.succeeded()) {
      throw Error(fmt::format("cannot run {}: {}", python, last_lines(run.output, 1)));
    }
    text += "\n" + run.output;
  }
  return text;
}

}  // namespace torch_reduce
