file(GLOB unit_sources CONFIGURE_DEPENDS unit/*.cpp)
add_executable(unit-tests ${unit_sources} fuzz/parsers.cpp)
target_link_libraries(unit-tests PRIVATE driver options GTest::gmock GTest::gtest_main)
target_compile_options(unit-tests PRIVATE -O0)
target_compile_definitions(unit-tests PRIVATE FUZZ_SEEDS="${CMAKE_CURRENT_SOURCE_DIR}/fuzz/seeds"
                           SAVED_RUNS="${CMAKE_CURRENT_SOURCE_DIR}/end_to_end/saved_runs"
                           UNIT_TASKS="${CMAKE_CURRENT_SOURCE_DIR}/unit/tasks.py")
add_test(NAME unit COMMAND unit-tests)

add_executable(echo-messages messages/echo.cpp)
target_link_libraries(echo-messages PRIVATE report)
target_compile_options(echo-messages PRIVATE -O0)

# For clang-tidy. Tests build them as users would.
include(../cmake/LibTorch.cmake)
add_library(sample_harness OBJECT EXCLUDE_FROM_ALL ../samples/cpp_harness/harness.cpp)
target_link_libraries(sample_harness PRIVATE torch_reduce TorchReduce::libtorch)
add_library(libtorch_worker OBJECT EXCLUDE_FROM_ALL ../python/torch_reduce/backends/libtorch_worker.cpp)
target_link_libraries(libtorch_worker PRIVATE TorchReduce::libtorch)
add_library(plug_in_device OBJECT EXCLUDE_FROM_ALL end_to_end/programs/plug_in.cpp)
target_link_libraries(plug_in_device PRIVATE TorchReduce::libtorch)

option(TORCH_REDUCE_FUZZ "Build the libFuzzer target, with Clang" OFF)
if(TORCH_REDUCE_FUZZ)
  add_executable(fuzz-parsers fuzz/parsers.cpp)
  target_link_libraries(fuzz-parsers PRIVATE graph -fsanitize=fuzzer)
endif()

add_library(mock-nvml MODULE mocks/nvml.cpp)
add_dependencies(unit-tests mock-nvml)
target_compile_definitions(unit-tests PRIVATE MOCK_NVML="$<TARGET_FILE:mock-nvml>")
