import torch._inductor.config as config

config.cpp.inject_relu_bug_TESTING_ONLY = "compile_error"
config.triton.inject_relu_bug_TESTING_ONLY = "compile_error"
