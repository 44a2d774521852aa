#include "report/workaround.h"

#include "support/json.h"

namespace torch_reduce {

NLOHMANN_JSON_SERIALIZE_ENUM(Workaround::Kind, {{Workaround::Kind::setting, "setting"},
                                                {Workaround::Kind::option, "option"},
                                                {Workaround::Kind::edit, "edit"},
                                                {Workaround::Kind::uncompiled, "uncompiled"},
                                                {Workaround::Kind::upgrade, "upgrade"}})
NLOHMANN_JSON_SERIALIZE_ENUM(Workaround::Proof, {{Workaround::Proof::reproducer, "reproducer"},
                                                 {Workaround::Proof::model, "model"},
                                                 {Workaround::Proof::command, "command"}})

TORCH_REDUCE_FIELDS(Workaround, change, kind, lines, file, line, proven_on, in_patch, seconds,
                    calls, ran_to_end)
TORCH_REDUCE_FIELDS(Speeds, compiled, eager, of)
TORCH_REDUCE_FIELDS(Remedy, change, header, around_model, renames)
TORCH_REDUCE_FIELDS(Workarounds, ranked, tried, speeds)

}  // namespace torch_reduce
