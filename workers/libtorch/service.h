#pragma once

/// Answers the reducer's requests on the socket until it closes. It is the whole of the native
/// worker, and a Python worker calls it where the ops of a setup file must be known.
extern "C" __attribute__((visibility("default"))) int torch_reduce_serve(int socket,
                                                                         const char* store);
