#pragma once

// Small changes that passes and explanations share.

#include <optional>
#include <string>

#include "minifier/pass.h"

namespace torch_reduce {

void replace_operand(Call& call, ValueId from, ValueId to);
/// In all calls and in the outputs.
void replace_uses(Graph& graph, ValueId from, ValueId to);

/// Names a call in a label, by a value that it defines or writes.
std::string label_of(const Call& call);

/// An edit that changes a copy of the graph in place.
Edit edit_in_place(const Graph& graph, std::string label, std::function<void(Graph&)> change);

/// The graph, without dead code and with fresh types; nothing if it does not run or has no op.
std::optional<Graph> validated(Graph graph, Evaluator& evaluator);

/// The graph with an input in memory of its own, at that layout, and with the same elements.
std::optional<Graph> with_layout(const Graph& graph, ValueId input, const Sizes& strides,
                                 int64_t offset, Toolkit tools);

void set_dtype(Base& base, const std::string& dtype, const Store& store);
/// In all bases and dtype arguments.
void replace_dtype(Graph& graph, const std::string& from, const std::string& to,
                   const Store& store);

bool has_out_of_place_form(const Call& call);
/// `add_` becomes `add`.
void make_out_of_place(Call& call);

void spell_readably(Graph& graph);

/// Whether the parameter names an axis.
bool is_axis(const Parameter& parameter);

/// Whether equal elements would make some result unspecified, as for topk or index_put.
bool needs_distinct_elements(const Graph& graph);

}  // namespace torch_reduce
