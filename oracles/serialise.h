#pragma once

#include "oracles/oracle.h"
#include "support/json_fields.h"

namespace torch_reduce {

TORCH_REDUCE_HAS_FIELDS(Verdict)
TORCH_REDUCE_HAS_FIELDS(Errors)
TORCH_REDUCE_HAS_FIELDS(Raised)
TORCH_REDUCE_HAS_FIELDS(Symptom)
TORCH_REDUCE_HAS_FIELDS(Outcome)
TORCH_REDUCE_HAS_FIELDS(Target)

}  // namespace torch_reduce
