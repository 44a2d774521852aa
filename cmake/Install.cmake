# The prefix gets one Python package, which also holds the command and the C++ library.
include(CMakePackageConfigHelpers)

# First the PyTorch beside the package; then the one of the build, for an environment that gets it
# from elsewhere.
set_target_properties(torch_reduce_native torch-reduce-native PROPERTIES
  INSTALL_RPATH "$ORIGIN/../lib;$ORIGIN/../../torch/lib;${TORCH_FOLDER}/lib")

install(TARGETS torch_reduce EXPORT TorchReduceConfig LIBRARY DESTINATION torch_reduce/lib)
install(TARGETS torch-reduce torch-reduce-native torch_reduce_native torch_reduce_python
        RUNTIME DESTINATION torch_reduce/bin LIBRARY DESTINATION torch_reduce/lib)
install(DIRECTORY api/include DESTINATION torch_reduce)
install(DIRECTORY python/torch_reduce DESTINATION . PATTERN __pycache__ EXCLUDE)

set(config_folder torch_reduce/lib/cmake/TorchReduce)
write_basic_package_version_file(TorchReduceConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/TorchReduceConfigVersion.cmake
              cmake/TorchReduceConfig.cmake cmake/LibTorch.cmake DESTINATION ${config_folder})
install(EXPORT TorchReduceConfig NAMESPACE TorchReduce:: FILE TorchReduceTargets.cmake
        DESTINATION ${config_folder})
