// A small program for clang, whose unoptimised PTX is all calls and stack slots.
#include <cstdio>

constexpr int BINS = 16, COUNT = 4096;

struct Scale {
    float factor, offset;
    __host__ __device__ float operator()(int value) const { return value / factor + offset; }
};

__host__ __device__ int bin_of(Scale scale, int index) { return int(scale(index * 37 % 1001)) % BINS; }

__global__ void histogram(Scale scale, int *bins) {
    __shared__ int partial[BINS];
    if (threadIdx.x < BINS) partial[threadIdx.x] = 0;
    __syncthreads();
    int index = blockIdx.x * blockDim.x + threadIdx.x;
    atomicAdd(&partial[bin_of(scale, index)], 1);
    __syncthreads();
    if (threadIdx.x < BINS) atomicAdd(&bins[threadIdx.x], partial[threadIdx.x]);
    if (index == 77) printf("device says %d\n", index);
}

int main() {
    const Scale scale = {7.0f, 0.25f};
    int *bins = nullptr, expected[BINS] = {};
    if (cudaMallocManaged(&bins, sizeof expected) != cudaSuccess) return 2;
    for (int bin = 0; bin < BINS; ++bin) bins[bin] = 0;
    for (int index = 0; index < COUNT; ++index) ++expected[bin_of(scale, index)];
    histogram<<<COUNT / 256, 256>>>(scale, bins);
    cudaError_t status = cudaDeviceSynchronize();
    bool right = status == cudaSuccess;
    for (int bin = 0; right && bin < BINS; ++bin) right = bins[bin] == expected[bin];
    printf("%s: %s\n", right ? "right" : "WRONG", cudaGetErrorString(status));
    return !right;
}
