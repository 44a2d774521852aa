// Runs TorchScript modules and AOTInductor packages in a process without Python.
//
// libtorch.py builds this against the LibTorch under test, and sends sockets to its standard input.
// Each socket gets a fork. A message is its size in 8 bytes and a dict, as torch.save writes it.
// A negative size is the signal that has ended the fork. The arguments are custom op libraries.

#include <ATen/Context.h>
#include <dlfcn.h>
#include <poll.h>
#include <sys/socket.h>
#include <torch/csrc/jit/api/module.h>
#include <torch/csrc/jit/passes/tensorexpr_fuser.h>
#include <torch/csrc/jit/serialization/import.h>
#include <torch/csrc/jit/serialization/pickle.h>
#include <unistd.h>

#if __has_include(<torch/csrc/inductor/aoti_package/model_package_loader.h>)
#include <torch/csrc/inductor/aoti_package/model_package_loader.h>
#define HAS_PACKAGES
#endif

#include <array>
#include <csignal>
#include <cstring>
#include <iostream>
#include <sstream>
#include <thread>

// The headers that declare these take far longer to compile than all the rest.
namespace torch::jit {
void overrideCanFuseOnCPU(bool value);
namespace tensorexpr {
bool& getTEMustUseLLVMOnCPU();
}
}  // namespace torch::jit

namespace {

using Tensors = std::vector<at::Tensor>;
using Model = std::function<Tensors(const Tensors&)>;
using Message = c10::impl::GenericDict;

int connection = -1;

Message receive() {
  const auto read_all = [](void* into, size_t size) {
    for (size_t done = 0; done < size;) {
      const ssize_t count = read(connection, static_cast<char*>(into) + done, size - done);
      if (count <= 0) _exit(0);
      done += count;
    }
  };
  int64_t size = 0;
  read_all(&size, sizeof size);
  std::vector<char> bytes(size);
  read_all(bytes.data(), bytes.size());
  return torch::jit::pickle_load(bytes).toGenericDict();
}

void write_all(const void* from, size_t size) {
  for (size_t done = 0; done < size;) {
    const ssize_t count = write(connection, static_cast<const char*>(from) + done, size - done);
    if (count <= 0) _exit(0);
    done += count;
  }
}

void answer(const std::string& error, const Tensors& outputs = {}) {
  // A list would need a function of torch.jit to be read.
  const auto tuple = c10::ivalue::Tuple::create({outputs.begin(), outputs.end()});
  const auto bytes = torch::jit::pickle_save(c10::ivalue::Tuple::create({error, tuple}));
  const auto size = static_cast<int64_t>(bytes.size());
  write_all(&size, sizeof size);
  write_all(bytes.data(), bytes.size());
}

void report_signals() {
  static std::array<char, 1 << 16> memory;
  const stack_t stack{memory.data(), 0, memory.size()};
  sigaltstack(&stack, nullptr);
  struct sigaction action{};
  action.sa_flags = SA_ONSTACK;
  action.sa_handler = [](int signal) {
    const int64_t size = -signal;
    write_all(&size, sizeof size);
    _exit(1);
  };
  for (const int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP}) {
    sigaction(signal, &action, nullptr);
  }
}

Model load_module(const Message& request) {
  torch::jit::setTensorExprFuserEnabled(request.at("fuser").toBool());
  if (request.at("cpu_fuser").toBool()) {
    torch::jit::overrideCanFuseOnCPU(true);
    torch::jit::tensorexpr::getTEMustUseLLVMOnCPU() = false;
  }
  const at::Tensor bytes = request.at("module").toTensor();
  std::istringstream file(std::string(static_cast<const char*>(bytes.data_ptr()), bytes.numel()));
  auto module = torch::jit::load(file);
  module.eval();
  if (request.at("freeze").toBool()) module = torch::jit::freeze(module);
  if (request.at("optimize").toBool()) module = torch::jit::optimize_for_inference(module);
  return [module](const Tensors& inputs) mutable {
    const c10::IValue result = module.forward({inputs.begin(), inputs.end()});
    if (result.isTensor()) return Tensors{result.toTensor()};
    Tensors outputs;
    for (const auto& each : result.toTupleRef().elements()) outputs.push_back(each.toTensor());
    return outputs;
  };
}

Model load_package([[maybe_unused]] const std::string& path) {
#ifdef HAS_PACKAGES
  const auto loader = std::make_shared<torch::inductor::AOTIModelPackageLoader>(path);
  return [loader](Tensors inputs) { return loader->run(inputs); };
#else
  throw std::runtime_error("this LibTorch is too old to load AOTInductor packages");
#endif
}

Tensors run(const Model& model, const Message& request) {
  Tensors inputs;
  for (const auto& each : request.at("inputs").toTupleRef().elements()) {
    inputs.push_back(each.toTensor());
  }
  at::manual_seed(request.at("seed").toInt());
  return model(inputs);
}

[[noreturn]] void serve() {
  report_signals();
  // A model that hangs must not outlast its check.
  std::thread([] {
    pollfd closed{connection, POLLRDHUP, 0};
    while (poll(&closed, 1, -1) <= 0) continue;
    _exit(0);
  }).detach();
  const at::NoGradGuard no_grad;
  Model model;
  while (true) {
    try {
      const Message request = receive();
      if (request.contains("module")) model = load_module(request);
      if (request.contains("package")) model = load_package(request.at("package").toStringRef());
      answer("", request.contains("inputs") ? run(model, request) : Tensors());
    } catch (const c10::Error& error) {
      answer(error.what_without_backtrace());
    } catch (const std::exception& error) {
      answer(error.what());
    }
  }
}

/// Negative once nobody can send one.
int next_socket() {
  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr message{nullptr, 0, &data, 1, control.data(), control.size(), 0};
  if (recvmsg(STDIN_FILENO, &message, 0) <= 0 || CMSG_FIRSTHDR(&message) == nullptr) return -1;
  int socket = -1;
  std::memcpy(&socket, CMSG_DATA(CMSG_FIRSTHDR(&message)), sizeof socket);
  return socket;
}

}  // namespace

int main(int count, char** arguments) {
  for (int i = 1; i < count; ++i) {
    if (dlopen(arguments[i], RTLD_NOW | RTLD_GLOBAL) == nullptr) {
      std::cerr << dlerror() << '\n';
      return 1;
    }
  }
  // The first script registers every op, which each fork would otherwise do again.
  torch::jit::Module("First").define("def forward(self, x):\n  return x + x\n");
  if (signal(SIGCHLD, SIG_IGN) == SIG_ERR || write(STDIN_FILENO, "!", 1) != 1) return 1;
  while ((connection = next_socket()) >= 0) {
    if (fork() == 0) {
      close(STDIN_FILENO);
      if (signal(SIGCHLD, SIG_DFL) != SIG_ERR) serve();
      _exit(1);
    }
    close(connection);
  }
}
