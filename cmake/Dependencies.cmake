# The system's packages where they are installed; otherwise these releases are downloaded.
include(FetchContent)

function(find_or_fetch name repository tag)
  FetchContent_Declare(${name}
    URL https://github.com/${repository}/archive/refs/tags/${tag}.tar.gz
    DOWNLOAD_EXTRACT_TIMESTAMP ON
    ${ARGN})
  FetchContent_MakeAvailable(${name})
  if(IS_DIRECTORY "${${name}_BINARY_DIR}" AND EXISTS "${${name}_SOURCE_DIR}/CMakeLists.txt" AND NOT "SOURCE_SUBDIR" IN_LIST ARGN)
    # So that its own install rules stay out of the wheel.
    set_property(DIRECTORY ${${name}_SOURCE_DIR} PROPERTY EXCLUDE_FROM_ALL ON)
  endif()
  set(${name}_SOURCE_DIR ${${name}_SOURCE_DIR} PARENT_SCOPE)
endfunction()

set(SPDLOG_FMT_EXTERNAL_HO ON)
set(INSTALL_GTEST OFF)
set(FMT_INSTALL OFF)
set(LIBUV_BUILD_SHARED OFF CACHE BOOL "")

find_or_fetch(fmt fmtlib/fmt 10.2.1 FIND_PACKAGE_ARGS)
find_or_fetch(spdlog gabime/spdlog v1.14.1 FIND_PACKAGE_ARGS)
find_or_fetch(nlohmann_json nlohmann/json v3.11.3 FIND_PACKAGE_ARGS 3.11)
find_or_fetch(CLI11 CLIUtils/CLI11 v2.4.2 FIND_PACKAGE_ARGS)
find_or_fetch(yaml-cpp jbeder/yaml-cpp 0.8.0 FIND_PACKAGE_ARGS)
if(NOT TARGET yaml-cpp::yaml-cpp)
  add_library(yaml-cpp::yaml-cpp ALIAS yaml-cpp)
endif()
if(TORCH_REDUCE_TESTS)
  find_or_fetch(GTest google/googletest v1.15.2 FIND_PACKAGE_ARGS CONFIG)
endif()

# Distributions ship these without CMake packages.
add_library(libuv INTERFACE)
find_path(LIBUV_INCLUDE uv.h)
find_library(LIBUV_LIBRARY uv)
if(LIBUV_INCLUDE AND LIBUV_LIBRARY)
  target_include_directories(libuv SYSTEM INTERFACE ${LIBUV_INCLUDE})
  target_link_libraries(libuv INTERFACE ${LIBUV_LIBRARY})
else()
  find_or_fetch(uv libuv/libuv v1.48.0)
  target_link_libraries(libuv INTERFACE uv_a)
endif()

find_path(XXHASH_INCLUDE xxhash.h)
if(NOT XXHASH_INCLUDE)
  # SOURCE_SUBDIR names no project, so that only the files are taken.
  find_or_fetch(xxhash Cyan4973/xxHash v0.8.2 SOURCE_SUBDIR none)
  set(XXHASH_INCLUDE ${xxhash_SOURCE_DIR})
endif()
add_library(xxhash INTERFACE)
target_include_directories(xxhash SYSTEM INTERFACE ${XXHASH_INCLUDE})

find_path(MUSTACHE_INCLUDE kainjow/mustache.hpp)
if(NOT MUSTACHE_INCLUDE)
  find_or_fetch(kainjow kainjow/Mustache v4.1 SOURCE_SUBDIR none)
  set(MUSTACHE_INCLUDE ${PROJECT_BINARY_DIR}/mustache)
  file(COPY ${kainjow_SOURCE_DIR}/mustache.hpp DESTINATION ${MUSTACHE_INCLUDE}/kainjow)
endif()
add_library(mustache INTERFACE)
target_include_directories(mustache SYSTEM INTERFACE ${MUSTACHE_INCLUDE})
