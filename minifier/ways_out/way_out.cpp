#include "minifier/ways_out/way_out.h"

#include "support/json.h"

namespace torch_reduce {

NLOHMANN_JSON_SERIALIZE_ENUM(WayOut::Kind, {{WayOut::Kind::setting, "setting"},
                                            {WayOut::Kind::option, "option"},
                                            {WayOut::Kind::edit, "edit"},
                                            {WayOut::Kind::uncompiled, "uncompiled"},
                                            {WayOut::Kind::upgrade, "upgrade"}})
NLOHMANN_JSON_SERIALIZE_ENUM(WayOut::Proof, {{WayOut::Proof::reproducer, "reproducer"},
                                             {WayOut::Proof::model, "model"},
                                             {WayOut::Proof::command, "command"}})

TORCH_REDUCE_FIELDS(WayOut, change, kind, lines, file, line, proven_on, in_patch, seconds, calls,
                    ran_to_end)
TORCH_REDUCE_FIELDS(Speeds, compiled, eager, of)

}  // namespace torch_reduce
