"""A setup file: Inductor's own test fault."""

import torch._inductor.config as config

config.cpp.inject_relu_bug_TESTING_ONLY = "accuracy"
config.triton.inject_relu_bug_TESTING_ONLY = "accuracy"
