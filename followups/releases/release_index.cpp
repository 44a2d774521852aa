#include "followups/releases/release_index.h"

#include "session/options.h"
#include "support/error.h"
#include "support/json.h"
#include "support/text.h"

namespace torch_reduce {

ReleaseIndex::ReleaseIndex(const Workspace& workspace, const Options& options, std::stop_token stop)
    : workspace_(workspace),
      python_(python_of(options, workspace.installation())),
      stop_(std::move(stop)) {}

ReleaseList ReleaseIndex::list(const std::string& range, const std::string& own_build) const {
  const Json answer = ask({"releases", range, own_build});
  return {answer.at("releases"), answer.at("own"), answer.at("newer"), answer.at("cache")};
}

Download ReleaseIndex::plan(const std::string& release) const {
  const Json answer = ask({"plan", release});
  return {answer.at("is_made"), answer.at("bytes").get<std::optional<int64_t>>()};
}

ReleaseEnvironment ReleaseIndex::make(const std::string& release) const {
  const Json answer = ask({"make", release});
  return {answer.at("python"), answer.at("packages")};
}

Json ReleaseIndex::ask(std::vector<std::string> question) const {
  question.insert(question.begin(), python_);
  const Command command =
      workspace_.python_command(workspace_.installation().own_python, "releases.service", question);
  // A slow line is no failure, and uv gives up on one that is dead.
  const Finished run = run_command(command, workspace_.scratch(), Seconds::max(), stop_);
  const auto last = last_lines(run.output, 1);
  Json answer = Json::parse(last, nullptr, false);
  if (!answer.is_object()) throw Error(last, Cause::tool);
  if (answer.contains("problem")) throw Error(answer["problem"].get<std::string>());
  return answer;
}

}  // namespace torch_reduce
