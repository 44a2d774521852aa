# The prefix gets one Python package, which also holds the command and the C++ library.
include(CMakePackageConfigHelpers)

install(TARGETS torch_reduce EXPORT TorchReduceConfig LIBRARY DESTINATION torch_reduce/lib)
install(TARGETS torch-reduce torch_reduce_python torch-reduce-isolate torch_reduce_isolate
        torch_reduce_follow
        RUNTIME DESTINATION torch_reduce/bin LIBRARY DESTINATION torch_reduce/lib)
install(DIRECTORY api/include DESTINATION torch_reduce)
install(DIRECTORY python/torch_reduce DESTINATION . PATTERN __pycache__ EXCLUDE)

set(config_folder torch_reduce/lib/cmake/TorchReduce)
set(config_files TorchReduceConfigVersion.cmake TorchReduceConfig.cmake LibTorch.cmake)
list(TRANSFORM config_files PREPEND ${PROJECT_BINARY_DIR}/${config_folder}/)
write_basic_package_version_file(${config_folder}/TorchReduceConfigVersion.cmake
                                 COMPATIBILITY AnyNewerVersion)
configure_file(cmake/TorchReduceConfig.cmake ${config_folder}/TorchReduceConfig.cmake COPYONLY)
configure_file(cmake/LibTorch.cmake ${config_folder}/LibTorch.cmake COPYONLY)
export(EXPORT TorchReduceConfig NAMESPACE TorchReduce::
       FILE ${config_folder}/TorchReduceTargets.cmake)
install(FILES ${config_files} DESTINATION ${config_folder})
install(EXPORT TorchReduceConfig NAMESPACE TorchReduce:: FILE TorchReduceTargets.cmake
        DESTINATION ${config_folder})
