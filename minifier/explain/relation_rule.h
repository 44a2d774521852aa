#pragma once

#include <string>
#include <vector>

#include "minifier/shapes/relation.h"

namespace torch_reduce {

/// For each of several lists of sizes, whether it fails; nothing if it cannot be tried.
using FailEach = std::function<std::vector<std::optional<bool>>(const std::vector<Sizes>&)>;

/// What checks have shown of a relation, in Python, such as "a % b == 0 and b > 3".
struct RelationRule {
  /// Empty if the fault also shows where the relation does not hold.
  std::string needed;
  /// That and what else the sizes need, if a rule has predicted every check; otherwise empty.
  std::string whole;
};

/// `names` has one for each axis. No part is stated that the sizes of the `users` call break.
RelationRule find_relation_rule(const Relation& relation, const Sizes& failing, const Sizes& users,
                                const std::vector<std::string>& names, const FailEach& check);

}  // namespace torch_reduce
