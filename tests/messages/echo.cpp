// Reads messages by name, takes each through its C++ type, and prints them again.
// tests/end_to_end/test_messages.py makes them from Python's types.

#include <iostream>

#include "followups/workarounds/messages.h"
#include "oracles/check_request.h"
#include "oracles/inspection.h"
#include "oracles/rounding.h"

namespace torch_reduce {
namespace {

template <typename... Questions>
Json echo_questions(const Json& given) {
  const auto echo = [&]<typename Question>() {
    const Json& message = given.at(Question::kMethod);
    return std::pair{std::string(Question::kMethod),
                     Json{{"arguments", message.at("arguments").get<Question>()},
                          {"answer", message.at("answer").get<typename Question::Answer>()}}};
  };
  return std::map<std::string, Json>{echo.template operator()<Questions>()...};
}

Json echo(const Json& given) {
  using namespace question;
  return {{"questions",
           echo_questions<Passes, Describe, Inline, Printing, Stages, Variations, Versions, Facts,
                          Constructs, AsTests, Mark, Reproducers, ExposureOf, Gather, Edits, Apply,
                          Check, Run, Measure, AdoptCommand, AdoptModel, ListCandidates,
                          AdoptRemedies, Change>(given.at("questions"))},
          {"check", given.at("check").get<CheckRequest>()},
          {"inspection", given.at("inspection").get<Inspection>()},
          {"script", given.at("script").get<ScriptRequest>()},
          {"rounding", given.at("rounding").get<RoundingRequest>()},
          {"segment", given.at("segment").get<SegmentErrors>()},
          {"watch", given.at("watch").get<WatchRequest>()},
          {"conditions", given.at("conditions").get<Conditions>()},
          {"place", given.at("place").get<Place>()},
          {"fault", given.at("fault").get<Symptom>()}};
}

}  // namespace
}  // namespace torch_reduce

int main() try {
  std::cout << torch_reduce::echo(torch_reduce::Json::parse(std::cin));
} catch (const std::exception& problem) {
  std::cerr << problem.what() << "\n";
  return 1;
}
