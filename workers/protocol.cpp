#include "workers/protocol.h"

namespace torch_reduce {

using Stage = Announcement::Stage;

NLOHMANN_JSON_SERIALIZE_ENUM(Stage, {{Stage::start, "start"},
                                     {Stage::reference, "reference"},
                                     {Stage::subject, "subject"},
                                     {Stage::report, "report"},
                                     {Stage::judging, "judging"}})
NLOHMANN_JSON_SERIALIZE_ENUM(Cause, {{Cause::tool, "tool"},
                                     {Cause::input, "input"},
                                     {Cause::unknown_op, "unknown_op"},
                                     {Cause::invalid_program, "invalid_program"},
                                     {Cause::out_of_memory, "out_of_memory"},
                                     {Cause::cannot_write, "cannot_write"},
                                     {Cause::cannot_isolate, "cannot_isolate"}})
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Announcement, stage, run)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Answer, body, spoiled)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Failure, cause, message, spoiled)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Exit, status, signal)

Message read_message(const Json& json) {
  try {
    const std::string type = json.at("type");
    if (type == "announcement") return json.get<Announcement>();
    if (type == "answer") return json.get<Answer>();
    if (type == "exit") return json.get<Exit>();
    return json.get<Failure>();
  } catch (const Json::exception& problem) {
    return Failure{Cause::tool, std::string("a worker's message is damaged: ") + problem.what(),
                   true};
  }
}

}  // namespace torch_reduce
