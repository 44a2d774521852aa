cmake_minimum_required(VERSION 3.24)
project(harness CXX)

find_package(TorchReduce REQUIRED COMPONENTS libtorch)

add_executable(harness harness.cpp)
target_link_libraries(harness PRIVATE TorchReduce::torch_reduce TorchReduce::libtorch)
