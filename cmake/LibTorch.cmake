# For a harness: LibTorch from the torch package of the Python environment. Linking it by name gives
# one binary for the CPU and CUDA, and needs neither TorchConfig.cmake nor nvcc.
find_package(Python REQUIRED COMPONENTS Interpreter)

set(ask "import torch; print(torch.__path__[0], int(torch.compiled_with_cxx11_abi()), sep=';', end='')")
execute_process(COMMAND ${Python_EXECUTABLE} -c "${ask}"
                OUTPUT_VARIABLE answer RESULT_VARIABLE failed ERROR_QUIET)
if(failed OR NOT answer MATCHES ";1$")
  message(FATAL_ERROR "${Python_EXECUTABLE} has no PyTorch with the C++11 ABI. Install 2.8 or newer there.")
endif()
list(GET answer 0 TORCH_FOLDER)

add_library(TorchReduce::libtorch INTERFACE IMPORTED)
target_include_directories(TorchReduce::libtorch SYSTEM INTERFACE
  ${TORCH_FOLDER}/include ${TORCH_FOLDER}/include/torch/csrc/api/include)
# The layout of RecordFunction depends on NDEBUG, and LibTorch is built with it.
target_compile_definitions(TorchReduce::libtorch INTERFACE NDEBUG)
target_link_directories(TorchReduce::libtorch INTERFACE ${TORCH_FOLDER}/lib)
# Nothing names a symbol of libtorch.so, but it is what loads the CUDA kernels.
target_link_libraries(TorchReduce::libtorch INTERFACE
  -Wl,--push-state,--no-as-needed -ltorch -ltorch_cpu -lc10 -Wl,--pop-state)
