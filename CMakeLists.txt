cmake_minimum_required(VERSION 3.24)
project(TorchReduce VERSION 0.2.0 LANGUAGES C CXX)

option(TORCH_REDUCE_TESTS "Build the tests" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(cmake/Dependencies.cmake)
# A wheel finds its interpreter where it is installed.
set(DEFAULT_PYTHON python3)
if(NOT SKBUILD)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  set(DEFAULT_PYTHON ${Python_EXECUTABLE})
endif()

# The time goes into compilers and PyTorch's kernels, so a quick build is worth more than -O2.
if(NOT CMAKE_BUILD_TYPE)
  add_compile_options(-O1)
endif()
# Most of a file's cost is its headers, for the compiler and for clang-tidy alike. Editors that want
# each file in compile_commands.json can configure a folder with -DCMAKE_UNITY_BUILD=OFF.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ON)
endif()
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)
include_directories(${PROJECT_SOURCE_DIR})

# The build folder holds the package as it is installed.
set(PACKAGE ${PROJECT_BINARY_DIR}/torch_reduce)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PACKAGE}/lib)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PACKAGE}/bin)
# Otherwise CMake pads the path with empty entries, which make the loader search the current folder.
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
set(CMAKE_INSTALL_RPATH "$ORIGIN/../lib")

# A layer is its folder.
function(add_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.cpp)
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC ${ARGN} nlohmann_json::nlohmann_json
                        PRIVATE fmt::fmt-header-only)
endfunction()

add_layer(support)
target_link_libraries(support PRIVATE libuv mustache xxhash ${CMAKE_DL_LIBS})
set_source_files_properties(support/installation.cpp PROPERTIES
  COMPILE_DEFINITIONS "TORCH_REDUCE_BUILD_PYTHON=\"${DEFAULT_PYTHON}\"")
add_layer(isolation support)
add_layer(graph support)
add_layer(workers graph isolation)
add_layer(oracles workers)
target_link_libraries(oracles PRIVATE yaml-cpp::yaml-cpp)
add_layer(minifier oracles)
add_layer(report minifier)

add_layer(session report)
target_include_directories(session PUBLIC api/include)
# The tools link only this file of it.
set_source_files_properties(session/option_table.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
add_layer(followups session)
add_layer(driver followups)

file(GLOB api_sources CONFIGURE_DEPENDS api/*.cpp)
add_library(torch_reduce SHARED ${api_sources})
target_link_libraries(torch_reduce PRIVATE driver libuv fmt::fmt-header-only)
target_compile_definitions(torch_reduce PRIVATE TORCH_REDUCE_VERSION="${PROJECT_VERSION}")
target_compile_features(torch_reduce PUBLIC cxx_std_20)
target_include_directories(torch_reduce PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/api/include> $<INSTALL_INTERFACE:torch_reduce/include>)

file(GLOB option_sources CONFIGURE_DEPENDS tools/options/*.cpp)
add_library(options STATIC ${option_sources})
target_link_libraries(options PUBLIC torch_reduce session PRIVATE yaml-cpp::yaml-cpp fmt::fmt-header-only)

file(GLOB cli_sources CONFIGURE_DEPENDS tools/cli/*.cpp)
add_executable(torch-reduce ${cli_sources})
target_link_libraries(torch-reduce PRIVATE options CLI11::CLI11 spdlog::spdlog_header_only
                      fmt::fmt-header-only)
add_library(torch_reduce_python SHARED tools/python_bridge.cpp)
target_link_libraries(torch_reduce_python PRIVATE options)
add_executable(torch-reduce-isolate tools/isolate/main.cpp)
target_link_libraries(torch-reduce-isolate PRIVATE isolation)
# The interpreter under test loads it, and may have an older C++ library.
add_library(torch_reduce_isolate SHARED isolation/enter.cpp)
target_link_options(torch_reduce_isolate PRIVATE LINKER:--as-needed)
# So does each process of a watched command.
add_library(torch_reduce_follow SHARED tools/follow/follow.cpp)
target_compile_options(torch_reduce_follow PRIVATE -fno-exceptions -fno-threadsafe-statics
                       -fno-sanitize=all)
target_link_options(torch_reduce_follow PRIVATE LINKER:--as-needed -fno-sanitize=all)

file(MAKE_DIRECTORY ${PACKAGE})
file(GLOB package_files CONFIGURE_DEPENDS python/torch_reduce/*)
foreach(file ${package_files})
  cmake_path(GET file FILENAME name)
  if(NOT name STREQUAL __pycache__)
    file(CREATE_LINK ${file} ${PACKAGE}/${name} SYMBOLIC)
  endif()
endforeach()

include(cmake/Install.cmake)
if(TORCH_REDUCE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
