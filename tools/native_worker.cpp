// The process in which LibTorch runs, so that no op can take the reducer down.

#include "workers/libtorch/service.h"

int main(int argc, char** argv) {
  constexpr int kSocket = 3;
  return argc == 2 ? torch_reduce_serve(kSocket, argv[1]) : 2;
}
