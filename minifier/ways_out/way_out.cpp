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

void to_json(Json& out, const WayOut& way) {
  out = {{"change", way.change},     {"kind", way.kind},      {"lines", way.lines},
         {"file", way.file},         {"line", way.line},      {"proven_on", way.proven_on},
         {"in_patch", way.in_patch}, {"seconds", way.seconds}};
}

void to_json(Json& out, const Speeds& speeds) {
  out = {{"compiled", speeds.compiled}, {"eager", speeds.eager}, {"of", speeds.of}};
}

}  // namespace torch_reduce
