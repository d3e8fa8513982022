/* Takes the place of gpu/cuda/ in a build without nvcc. */
#include "gpu/stream.h"

int sheaf_cuda_count(GError **error) {
    return sheaf_refuse(error, "this Sheaf was built without GPU kernels; run make again with "
                               "CUDA's nvcc on the PATH");
}

sheaf_card_stream *sheaf_cuda_open(int number G_GNUC_UNUSED, GError **error) {
    sheaf_cuda_count(error);
    return NULL;
}
