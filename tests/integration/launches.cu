// Kernels that launch kernels, through NVIDIA's device runtime.
#include <cstdio>

__device__ int total;

__global__ void child(int depth) {
    atomicAdd(&total, threadIdx.x + depth);
    if (depth > 0 && threadIdx.x == 0) child<<<1, 8, 0, cudaStreamFireAndForget>>>(depth - 1);
}

__global__ void last() { printf("device says %d\n", total); }

__global__ void parent() {
    child<<<1, 8>>>(3);
    if (threadIdx.x == 0) last<<<1, 1, 0, cudaStreamTailLaunch>>>();
}

int main() {
    parent<<<1, 3>>>();
    return cudaDeviceSynchronize();
}
