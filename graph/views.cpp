#include "graph/views.h"

#include <algorithm>
#include <numeric>

namespace torch_reduce {
namespace {

std::shared_ptr<const Op> view_op(const std::string& name) {
  const auto make = [](const char* base_name, const char* overload, std::vector<Parameter> rest) {
    rest.insert(rest.begin(), {.name = "self"});
    const Op op{std::string("aten::") + base_name, overload, std::move(rest)};
    return std::pair{std::string(base_name), std::make_shared<const Op>(op)};
  };
  const Argument none;
  static const std::map<std::string, std::shared_ptr<const Op>> ops = {
      make("select", "int", {{"dim"}, {"index"}}),
      make("slice", "Tensor",
           {{"dim"},
            {.name = "start", .optional = true, .default_value = none},
            {.name = "end", .optional = true, .default_value = none},
            {.name = "step", .default_value = Argument{int64_t{1}}}}),
      make("permute", "", {{"dims"}}),
      make("view", "", {{"size"}}),
      make(
          "expand", "",
          {{"size"}, {.name = "implicit", .keyword_only = true, .default_value = Argument{false}}}),
      make("contiguous", "", {{.name = "memory_format", .keyword_only = true}}),
      make("as_strided", "", {{"size"}, {"stride"}, {"storage_offset"}}),
  };
  return ops.at(name);
}

ViewOp slice(int64_t dim, int64_t start, int64_t count, int64_t step, int64_t extent) {
  const bool reaches_end = start + (count * step) >= extent;
  return {"slice",
          {{dim},
           start == 0 ? Argument{} : Argument{start},
           reaches_end ? Argument{} : Argument{start + (count * step)},
           {step}}};
}

/// A dim of the base, and the part of it that the view takes.
struct Axis {
  int64_t extent = 1;
  int64_t start = 0;
  int64_t count = 1;
  int64_t step = 1;
  int view_dim = -1;  // Or -1, if the view selects one index of it.
};

bool moves(const TensorType& type, size_t dim) {
  return type.sizes[dim] > 1 && type.strides[dim] > 0;
}

/// The axes, innermost first, if the strides nest.
std::optional<std::vector<Axis>> nested_axes(const TensorType& type) {
  std::vector<int> order;
  for (int dim = 0; dim < std::ssize(type.sizes); ++dim) {
    if (moves(type, dim)) order.push_back(dim);
  }
  std::ranges::sort(order, {}, [&](int dim) { return type.strides[dim]; });
  if (order.empty()) {
    if (type.storage_elements == 1) return std::vector<Axis>{};
    return std::vector<Axis>{{.extent = type.storage_elements, .start = type.offset}};
  }
  std::vector<Axis> axes;
  int64_t unit = 1;
  for (size_t i = 0; i < order.size(); ++i) {
    const int64_t count = type.sizes[order[i]];
    const int64_t step = type.strides[order[i]] / unit;
    const int64_t outer = i + 1 < order.size() ? type.strides[order[i + 1]] : type.storage_elements;
    if (outer % unit != 0) return std::nullopt;
    const int64_t extent = outer / unit;
    const int64_t start = type.offset % outer / unit;
    if (start + ((count - 1) * step) >= extent) return std::nullopt;
    if (step == 1 && extent > count && extent % count == 0 && start % count == 0) {
      axes.push_back({.extent = count, .count = count, .view_dim = order[i]});
      axes.push_back({.extent = extent / count, .start = start / count});
    } else {
      axes.push_back({extent, start, count, step, order[i]});
    }
    unit = outer;
  }
  return axes;
}

/// Gives each dim that does not move an axis of extent 1, where it needs no permuting.
void add_still_axes(const TensorType& type, std::vector<Axis>& axes) {
  for (int dim = 0; dim < std::ssize(type.sizes); ++dim) {
    if (moves(type, dim)) continue;
    const auto previous = std::ranges::find(axes, dim - 1, &Axis::view_dim);
    axes.insert(dim == 0 ? axes.begin() : previous + 1, {.view_dim = dim});
  }
}

Layout layout_of(const TensorType& type, const std::vector<Axis>& axes) {
  Layout layout;
  Sizes permutation(type.sizes.size());
  int64_t dim = 0;
  for (const Axis& axis : axes) {
    layout.base_sizes.push_back(axis.extent);
    if (axis.view_dim < 0) {
      layout.ops.push_back({"select", {{dim}, {axis.start}}});
      continue;
    }
    if (axis.count != axis.extent) {
      layout.ops.push_back(slice(dim, axis.start, axis.count, axis.step, axis.extent));
    }
    permutation[axis.view_dim] = dim++;
  }
  if (!std::ranges::is_sorted(permutation)) {
    layout.ops.push_back({"permute", {integer_list(permutation)}});
  }
  Sizes expanded(type.sizes.size(), -1);
  for (size_t i = 0; i < expanded.size(); ++i) {
    if (type.sizes[i] > 1 && type.strides[i] == 0) expanded[i] = type.sizes[i];
  }
  if (std::ranges::count(expanded, -1) != std::ssize(expanded)) {
    layout.ops.push_back({"expand", {integer_list(expanded), {false}}});
  }
  return layout;
}

}  // namespace

bool has_strides(const TensorType& type, const Sizes& strides) {
  for (size_t dim = 0; dim < strides.size(); ++dim) {
    if (type.sizes[dim] > 1 && type.strides[dim] != strides[dim]) return false;
  }
  return true;
}

Layout infer_layout(const TensorType& type) {
  if (type.elements() > 0) {
    if (auto axes = nested_axes(type)) {
      std::ranges::reverse(*axes);
      add_still_axes(type, *axes);
      return layout_of(type, *axes);
    }
    if (has_strides(type, contiguous_strides(type.sizes))) {
      return {{type.storage_elements},
              {slice(0, type.offset, type.elements(), 1, type.storage_elements),
               {"view", {integer_list(type.sizes)}}}};
    }
  } else if (type.storage_elements == 0) {
    return {type.sizes, {}};
  }
  return {{type.storage_elements},
          {{"as_strided", {integer_list(type.sizes), integer_list(type.strides), {type.offset}}}}};
}

void add_view_ops(Graph& graph, ValueId base, const std::vector<ViewOp>& ops, ValueId result,
                  ValueId& next_id) {
  for (const auto& step : ops) {
    const ValueId view = &step == &ops.back() ? result : next_id++;
    Call call{.op = view_op(step.op),
              .arguments = step.arguments,
              .results = {{Value{view}}},
              .makes_input = true,
              .readable = true};
    call.arguments.insert(call.arguments.begin(), {Value{base}});
    graph.calls.insert(graph.calls.begin() + ptrdiff_t(graph.first_op()), std::move(call));
    base = view;
  }
}

ViewOp channels_last_op(size_t rank) {
  const char* name = rank == 4 ? "channels_last" : "channels_last_3d";
  return {"contiguous", {{Constant{Constant::Kind::memory_format, name}}}};
}

}  // namespace torch_reduce
