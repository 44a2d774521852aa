#pragma once

// The file of each says what it does.

#include "minifier/pass.h"

namespace torch_reduce::passes {

Edits steps(const PassContext& context);
Edits distinct_calls(const PassContext& context);
Edits wrong_result(const PassContext& context);
Edits writes(const PassContext& context);
Edits window(const PassContext& context);
Edits kept_calls(const PassContext& context);
Edits outputs(const PassContext& context);
Edits bypass(const PassContext& context);
Edits cut(const PassContext& context);
Edits merge(const PassContext& context);
Edits lists(const PassContext& context);
Edits bodies(const PassContext& context);
Edits early_shapes(const PassContext& context);
Edits shapes(const PassContext& context);
Edits large_values(const PassContext& context);
Edits related_sizes(const PassContext& context);
Edits dimensions(const PassContext& context);
Edits layouts(const PassContext& context);
Edits effects(const PassContext& context);
Edits dtypes(const PassContext& context);
Edits arguments(const PassContext& context);
Edits values(const PassContext& context);
Edits spelling(const PassContext& context);

/// With `ties`, those that make one size of two that could shrink apart, as `x @ x` does of
/// `x @ y`; without, the rest.
Edits merges_of_inputs(const PassContext& context, bool ties);

}  // namespace torch_reduce::passes
