#include "oracles/source.h"

#include "support/json.h"

namespace torch_reduce {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SourceSize, needs, stage, lines, nodes, numbers)
TORCH_REDUCE_FIELDS(Exposure, private_parts, variables, has_tensor_values, reads_folder)
TORCH_REDUCE_FIELDS(Source, text, size, libraries, is_marked, checks_itself)

}  // namespace torch_reduce
