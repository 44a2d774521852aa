#pragma once

// One file each; docs/passes.md says what each does.

#include "minifier/pass.h"

namespace torch_reduce::passes {

Edits steps(const Situation& situation);
Edits distinct_calls(const Situation& situation);
Edits wrong_result(const Situation& situation);
Edits writes(const Situation& situation);
Edits window(const Situation& situation);
Edits kept_calls(const Situation& situation);
Edits outputs(const Situation& situation);
Edits bypass(const Situation& situation);
Edits cut(const Situation& situation);
Edits merge(const Situation& situation);
Edits lists(const Situation& situation);
Edits bodies(const Situation& situation);
Edits early_shapes(const Situation& situation);
Edits shapes(const Situation& situation);
Edits related_sizes(const Situation& situation);
Edits dimensions(const Situation& situation);
Edits layouts(const Situation& situation);
Edits effects(const Situation& situation);
Edits dtypes(const Situation& situation);
Edits arguments(const Situation& situation);
Edits values(const Situation& situation);
Edits spelling(const Situation& situation);

/// With `ties`, those that make one size of two that could shrink apart, as `x @ x` does of
/// `x @ y`; without, the rest.
Edits merges_of_inputs(const Situation& situation, bool ties);

}  // namespace torch_reduce::passes
