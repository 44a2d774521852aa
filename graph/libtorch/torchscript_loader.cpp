#include "graph/libtorch/torchscript_loader.h"

#include <ATen/Context.h>
#include <caffe2/serialize/inline_container.h>
#include <torch/csrc/jit/api/function_impl.h>
#include <torch/csrc/jit/serialization/import.h>
#include <torch/csrc/jit/serialization/import_read.h>
#include <torch/csrc/jit/serialization/storage_context.h>

#include "graph/input_spec.h"
#include "graph/libtorch/convert.h"
#include "graph/libtorch/tensors.h"
#include "support/error.h"
#include "support/text.h"

namespace torch_reduce {
namespace {

namespace jit = torch::jit;
using caffe2::serialize::PyTorchStreamReader;
using MoveTensor = std::function<at::Tensor(const at::Tensor&)>;
using TensorDevices = std::map<const c10::TensorImpl*, at::Device>;

void require_torchscript_archive(const std::string& path) {
  std::string pickle;
  try {
    PyTorchStreamReader archive(path);
    if (archive.hasRecord("constants.pkl")) return;
    const auto [bytes, size] = archive.getRecord("data.pkl");
    pickle.assign(static_cast<const char*>(bytes.get()), size);
  } catch (const c10::Error&) {
    throw Error(path +
                " is not a TorchScript file, or it is damaged or cut short. Save the model "
                "with torch.jit.trace(model, inputs).save(path).");
  }
  const std::string fix = "  torch.jit.trace(model, inputs).save(\"traced.pt\")";
  if (contains(pickle, "_forward_hooks")) {
    throw Error(path +
                " is a pickled nn.Module, not TorchScript. Convert it where its class is "
                "defined:\n  model = torch.load(path, weights_only=False)\n" +
                fix);
  }
  throw Error(path +
              " is a state dict or other saved data: it has weights but no code. Build the "
              "model, then:\n  model.load_state_dict(torch.load(path))\n" +
              fix);
}

jit::Module load_module(const std::string& path, std::optional<at::Device> device) {
  require_torchscript_archive(path);
  try {
    auto module = jit::load(path, device);
    if (module.find_method("forward")) return module;
  } catch (const std::exception& problem) {
    const auto message = plain_message(problem);
    if (contains(message, "Unknown builtin op")) {
      throw Error(
          path + " needs a custom op. Import or define it in a file given with --setup. " + message,
          Cause::unknown_op);
    }
    throw Error("cannot load the model " + path + ": " + message);
  }
  throw Error("the model " + path + " has no forward method");
}

c10::IValue read_inputs(const TorchScriptSource& source, const Store& store,
                        std::optional<at::Device> device) {
  if (source.inputs.empty()) {
    at::manual_seed(source.seed);
    std::vector<c10::IValue> tensors;
    for (const auto& spec : source.specs) {
      Base base = parse_input_spec(spec);
      base.device = "cpu";
      tensors.emplace_back(create_base(base, store));
    }
    return c10::ivalue::Tuple::create(tensors);
  }
  try {
    PyTorchStreamReader archive(source.inputs);
    // The storage context is what keeps views of one tensor on one storage.
    return jit::readArchiveAndTensors("data", "", "data/", std::nullopt, std::nullopt, device,
                                      archive, jit::Unpickler::defaultTypeParser,
                                      std::make_shared<jit::DeserializationStorageContext>());
  } catch (const std::exception& problem) {
    throw Error("cannot read the inputs " + source.inputs + ": " + plain_message(problem),
                Cause::unreadable_inputs);
  }
}

/// The device on which each tensor of `inputs` was saved.
TensorDevices saved_devices(const c10::IValue& inputs, const TorchScriptSource& source,
                            const Store& store) {
  const auto tensors = tensors_in(inputs);
  const auto placed = tensors_in(read_inputs(source, store, std::nullopt));
  TensorDevices devices;
  for (size_t i = 0; i < tensors.size(); ++i) {
    devices.emplace(tensors[i].unsafeGetTensorImpl(), placed.at(i).device());
  }
  return devices;
}

/// Pickles carry no element types, so containers are rebuilt as the parameter wants them.
c10::IValue fit(const c10::IValue& value, const c10::TypePtr& type, const MoveTensor& move) {
  if (value.isTensor()) return move(value.toTensor());
  if (type->kind() == c10::TypeKind::OptionalType) return fit(value, type->containedType(0), move);
  if (value.isInt() && type->kind() == c10::TypeKind::FloatType) {
    return static_cast<double>(value.toInt());
  }
  if (value.isGenericDict() && type->kind() == c10::TypeKind::DictType) {
    c10::impl::GenericDict dict(type->containedType(0), type->containedType(1));
    for (const auto& entry : value.toGenericDict()) {
      dict.insert(entry.key(), fit(entry.value(), type->containedType(1), move));
    }
    return dict;
  }
  if (!value.isTuple() && !value.isList()) return value;
  auto items = value.isList() ? value.toListRef().vec() : value.toTupleRef().elements().vec();
  if (type->kind() == c10::TypeKind::ListType) {
    c10::impl::GenericList list(type->containedType(0));
    for (const auto& item : items) list.push_back(fit(item, type->containedType(0), move));
    return list;
  }
  if (type->kind() != c10::TypeKind::TupleType || type->containedTypeSize() != items.size()) {
    return value;
  }
  for (size_t i = 0; i < items.size(); ++i) items[i] = fit(items[i], type->containedType(i), move);
  return c10::ivalue::Tuple::createNamed(items, type->expect<c10::TupleType>());
}

std::vector<c10::IValue> bind(const jit::Module& module, const c10::IValue& saved,
                              const MoveTensor& move) {
  const auto& schema = module.get_method("forward").function().getSchema();
  const auto& parameters = schema.arguments();
  std::vector<c10::IValue> stack = {module._ivalue()};
  std::unordered_map<std::string, c10::IValue> keywords;
  // A container is the one argument if it fits the first parameter, and the arguments otherwise.
  const auto fits_first = [&] {
    return parameters.size() > 1 &&
           fit(saved, parameters[1].type(), move).type()->isSubtypeOf(*parameters[1].type());
  };
  if (saved.isGenericDict() && !fits_first()) {
    for (const auto& entry : saved.toGenericDict()) {
      const auto& name = entry.key().toStringRef();
      const auto index = schema.argumentIndexWithName(name);
      keywords[name] = index ? fit(entry.value(), parameters[*index].type(), move) : entry.value();
    }
  } else if (saved.isTuple() && !fits_first()) {
    std::ranges::copy(saved.toTupleRef().elements(), std::back_inserter(stack));
  } else if (saved.isList() && !fits_first()) {
    std::ranges::copy(saved.toListRef(), std::back_inserter(stack));
  } else {
    stack.push_back(saved);
  }
  for (size_t i = 1; i < std::min(stack.size(), parameters.size()); ++i) {
    stack[i] = fit(stack[i], parameters[i].type(), move);
  }
  schema.checkAndNormalizeInputs(stack, keywords);
  return stack;
}

/// A script can leave the device of a factory call out, which means the CPU.
void place_factory_call(jit::Node& node, at::Device device) {
  const auto* schema = node.maybeSchema();
  const auto index = schema == nullptr ? std::nullopt : schema->argumentIndexWithName("device");
  if (!index || !node.input(*index)->mustBeNone()) return;
  if (node.input(0)->type()->kind() == c10::TypeKind::TensorType) return;
  const jit::WithInsertPoint before(&node);
  node.replaceInput(*index, node.owningGraph()->insertConstant(device));
}

/// A trace holds the devices of its factory calls as constants.
void move_constants(jit::Block& block, at::Device device, const MoveTensor& move) {
  for (jit::Node* node : block.nodes()) {
    for (jit::Block* inner : node->blocks()) move_constants(*inner, device, move);
    if (node->kind() == c10::prim::fork) {
      move_constants(*node->g(c10::attr::Subgraph)->block(), device, move);
    }
    if (!device.is_cpu()) place_factory_call(*node, device);
    if (node->kind() != c10::prim::Constant) continue;
    const auto kind = node->output()->type()->kind();
    if (kind == c10::TypeKind::DeviceObjType) node->s_(c10::attr::value, device.str());
    if (kind == c10::TypeKind::TensorType && node->t(c10::attr::value).dim() > 0) {
      node->t_(c10::attr::value, move(node->t(c10::attr::value)));
    }
  }
}

void move_module(const jit::Module& module, at::Device device, const MoveTensor& move) {
  for (jit::Module child : module.modules()) {
    for (const auto& [name, value] : child.named_attributes(/*recurse=*/false)) {
      if (value.isTensor() && value.toTensor().defined()) {
        child.setattr(name, move(value.toTensor()));
      }
    }
  }
  // The methods, and the free functions that they call.
  for (jit::Function* function : module._ivalue()->compilation_unit()->get_functions()) {
    if (function == nullptr || !function->isGraphFunction()) continue;
    function->ensure_defined();
    move_constants(*jit::toGraphFunction(*function).graph()->block(), device, move);
  }
}

}  // namespace

LoadedModule load_torchscript(const TorchScriptSource& source, const Store& store) {
  const at::Device device(source.device);
  const auto only_cpu = device.is_cpu() ? std::optional(device) : std::nullopt;
  const auto module = load_module(source.model, only_cpu);
  // Read straight onto a GPU, each view would get a copy of the storage that it shares.
  const auto saved = read_inputs(source, store, at::Device(at::kCPU));
  const auto homes = device.is_cpu() ? TensorDevices{} : saved_devices(saved, source, store);

  // A model that was saved on the device may keep some tensors on the CPU on purpose.
  const bool in_place = std::ranges::any_of(
      homes, [&](auto& home) { return device_name(home.second) == device_name(device); });
  std::map<const void*, at::Storage> storages;
  std::vector<at::Tensor> originals;  // Kept, so that no address in `storages` is used again.
  const MoveTensor move = [&](const at::Tensor& tensor) {
    const auto home = homes.find(tensor.unsafeGetTensorImpl());
    const auto wanted = in_place && home != homes.end() ? home->second : device;
    if (device_name(tensor.device()) == device_name(wanted)) return tensor;
    originals.push_back(tensor);
    return move_tensor(tensor, wanted, storages);
  };
  if (!in_place) move_module(module, device, move);
  try {
    return {module, bind(module, saved, move)};
  } catch (const c10::Error& problem) {
    const bool none_given = source.inputs.empty() && source.specs.empty();
    throw Error((none_given ? "the model needs inputs: give --inputs FILE or --input SPEC. "
                            : "the inputs do not fit the model: ") +
                plain_message(problem));
  }
}

}  // namespace torch_reduce
