#pragma once

/// Isolates the calling thread and all that it starts, for good, under the policy in `folder`.
/// `supervisor` is the path of torch-reduce-isolate. Returns null, or the name of the facility that
/// failed, with errno set. Workers call it through ctypes, so it needs only the C library.
extern "C" __attribute__((visibility("default"))) const char* torch_reduce_isolate(
    const char* supervisor, const char* folder);
