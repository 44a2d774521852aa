# LibTorch from the torch package of the Python environment. Linking its libraries by name gives
# one binary for the CPU and CUDA, and needs neither TorchConfig.cmake nor nvcc.
find_package(Python REQUIRED COMPONENTS Interpreter)

set(ask "import torch; print(torch.__path__[0], torch.__version__, int(torch.compiled_with_cxx11_abi()), sep=';', end='')")
# -I finds the environment's own torch even inside pip's isolated build, and an install must build
# against that one. Only an empty environment uses the torch that pip brought for the build.
foreach(isolation -I -B)
  execute_process(COMMAND ${Python_EXECUTABLE} ${isolation} -c "${ask}"
                  OUTPUT_VARIABLE answer RESULT_VARIABLE failed ERROR_QUIET)
  if(NOT failed)
    break()
  endif()
endforeach()
if(failed)
  message(FATAL_ERROR "${Python_EXECUTABLE} cannot import torch. Install PyTorch 2.8 or newer there.")
endif()
list(GET answer 0 TORCH_FOLDER)
list(GET answer 1 TORCH_VERSION)
list(GET answer 2 TORCH_CXX11_ABI)
string(REGEX MATCH "^[0-9]+\\.[0-9]+" TORCH_MINOR_VERSION ${TORCH_VERSION})
if(TORCH_MINOR_VERSION VERSION_LESS 2.8 OR NOT TORCH_CXX11_ABI)
  message(FATAL_ERROR "Found PyTorch ${TORCH_VERSION}; the build needs 2.8 or newer. "
                      "Install elsewhere, and test this one with --python.")
endif()
message(STATUS "PyTorch ${TORCH_VERSION} in ${TORCH_FOLDER}")

add_library(TorchReduce::libtorch INTERFACE IMPORTED)
target_include_directories(TorchReduce::libtorch SYSTEM INTERFACE
  ${TORCH_FOLDER}/include ${TORCH_FOLDER}/include/torch/csrc/api/include)
# The layout of RecordFunction depends on NDEBUG, and LibTorch is built with it.
target_compile_definitions(TorchReduce::libtorch INTERFACE NDEBUG)
target_link_directories(TorchReduce::libtorch INTERFACE ${TORCH_FOLDER}/lib)
# Nothing names a symbol of libtorch.so, but it is what loads the CUDA kernels.
target_link_libraries(TorchReduce::libtorch INTERFACE
  -Wl,--push-state,--no-as-needed -ltorch -ltorch_cpu -lc10 -Wl,--pop-state)
