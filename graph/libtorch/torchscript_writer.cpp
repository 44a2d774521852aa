#include "graph/libtorch/torchscript_writer.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/csrc/jit/api/module.h>
#include <torch/csrc/jit/serialization/export.h>
#include <torch/csrc/jit/serialization/pickler.h>

#include "graph/libtorch/convert.h"
#include "graph/libtorch/execution.h"
#include "graph/libtorch/tensors.h"
#include "graph/python/names.h"
#include "graph/size_expression.h"

namespace torch_reduce {
namespace {

namespace jit = torch::jit;

class GraphBuilder {
 public:
  explicit GraphBuilder(const Program& program) : program_(program) {}

  std::shared_ptr<jit::Graph> build() && {
    const Names names = name_values(program_);
    for (const ValueId input : program_.inputs()) {
      values_[input] = graph_->addInput(names.at(input))->setType(c10::TensorType::get());
    }
    for (size_t i = program_.first_op(); i < program_.calls.size(); ++i) add(program_.calls[i]);
    set_grad_enabled(true);
    std::vector<jit::Value*> outputs;
    outputs.reserve(program_.outputs.size());
    for (const ValueId output : program_.outputs) outputs.push_back(values_.at(output));
    if (outputs.empty()) outputs.push_back(graph_->insertConstant(c10::IValue()));
    graph_->registerOutput(outputs.size() == 1
                               ? outputs[0]
                               : graph_->insertNode(graph_->createTuple(outputs))->output());
    return graph_;
  }

 private:
  void set_grad_enabled(bool enabled) {
    if (std::exchange(grad_enabled_, enabled) == enabled) return;
    const auto symbol = c10::Symbol::aten("set_grad_enabled");
    graph_->insertNode(graph_->create(symbol, {graph_->insertConstant(enabled)}, 0));
  }

  jit::Value* lower(const Argument& argument, const c10::TypePtr& type) {
    if (const auto* value = argument.as<Value>()) return values_.at(value->id);
    if (const auto* list = argument.as<List>();
        list != nullptr && type->str().find("Tensor") != std::string::npos) {
      const auto optional = type->cast<c10::OptionalType>();
      const auto element = (optional ? optional->getElementType() : type)->containedType(0);
      std::vector<jit::Value*> items;
      for (const auto& item : *list) items.push_back(lower(item, element));
      return graph_->insertNode(graph_->createList(element, items))->output();
    }
    return graph_->insertConstant(to_ivalue(argument, type, {}));
  }

  void add(const Call& call) {
    set_grad_enabled(call.context.grad_enabled);
    const auto& schema = c10::Dispatcher::singleton()
                             .findSchemaOrThrow(call.op->name.c_str(), call.op->overload.c_str())
                             .schema();
    std::vector<jit::Value*> inputs;
    inputs.reserve(call.arguments.size());
    for (size_t i = 0; i < call.arguments.size(); ++i) {
      const auto argument =
          fold_sizes(call.arguments[i], [&](ValueId id) { return program_.type(id).sizes; });
      // A number for `other` stays one, and selects the Scalar overload.
      const bool is_number = argument.as<int64_t>() != nullptr || argument.as<double>() != nullptr;
      const auto& type = schema.arguments()[i].type();
      const bool stays_number = is_number && i > 0 && type->kind() == c10::TypeKind::TensorType;
      inputs.push_back(lower(argument, stays_number ? c10::NumberType::get() : type));
    }
    auto* node = graph_->insertNode(graph_->create(c10::Symbol::fromQualString(call.op->name),
                                                   inputs, schema.returns().size()));
    for (size_t i = 0; i < schema.returns().size(); ++i) {
      node->output(i)->setType(schema.returns()[i].type());
      if (i < call.results.size()) define(call.results[i], node->output(i));
    }
  }

  void define(const Argument& target, jit::Value* result) {
    if (const auto* value = target.as<Value>()) values_[value->id] = result;
    if (const auto* list = target.as<List>()) {
      auto* items = graph_->insertNode(graph_->createListUnpack(result, list->size()));
      for (size_t i = 0; i < list->size(); ++i) define((*list)[i], items->output(i));
    }
  }

  const Program& program_;
  std::shared_ptr<jit::Graph> graph_ = std::make_shared<jit::Graph>();
  std::map<ValueId, jit::Value*> values_;
  bool grad_enabled_ = true;
};

void save_tensors(const std::vector<at::Tensor>& tensors, const fs::path& file) {
  const std::vector<c10::IValue> items(tensors.begin(), tensors.end());
  // What `pickle_save` writes, without its copy of every tensor in memory.
  std::string pickle;
  jit::Pickler pickler([&](const char* bytes, size_t count) { pickle.append(bytes, count); });
  pickler.protocol();
  pickler.pushIValue(c10::ivalue::Tuple::create(items));
  pickler.stop();
  write_file(file, [&](std::ostream& out) {
    caffe2::serialize::PyTorchStreamWriter archive([&](const void* bytes, size_t count) {
      out.write(static_cast<const char*>(bytes), static_cast<std::streamsize>(count));
      return count;
    });
    jit::writeArchiveAndTensors("data", pickle.data(), pickle.size(), pickler.tensorData(),
                                archive);
  });
}

}  // namespace

void save_model(const Program& program, const fs::path& file) {
  jit::Module module("__torch__.Reduced");
  module.register_attribute("training", c10::BoolType::get(), false);
  const auto graph = GraphBuilder(program).build();
  graph->insertInput(0, "self")->setType(module.type());
  module.type()->addMethod(module._ivalue()->compilation_unit()->create_function(
      c10::QualifiedName(*module.type()->name(), "forward"), graph));
  std::ostringstream bytes;
  module.save(bytes);
  write_file(file, bytes.view());
}

void save_inputs(const Program& program, const Store& store, const fs::path& file) {
  save_tensors(Execution(program, store).make_inputs(), file);
}

void save_bases(const std::vector<Base>& bases, const Store& store, const fs::path& file) {
  std::vector<at::Tensor> tensors;
  tensors.reserve(bases.size());
  for (const auto& base : bases) {
    tensors.push_back(map_tensor(store.path(base.fill.file), base.dtype, base.sizes));
  }
  save_tensors(tensors, file);
}

}  // namespace torch_reduce
