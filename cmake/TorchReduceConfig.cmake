# TorchReduce::torch_reduce is the library. The component `libtorch` adds TorchReduce::libtorch, the
# LibTorch of Python_EXECUTABLE, for a project that has no target of its own for it.
include(${CMAKE_CURRENT_LIST_DIR}/TorchReduceTargets.cmake)
if("libtorch" IN_LIST TorchReduce_FIND_COMPONENTS AND NOT TARGET TorchReduce::libtorch)
  include(${CMAKE_CURRENT_LIST_DIR}/LibTorch.cmake)
endif()
