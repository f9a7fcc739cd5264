// A whole CUDA program: CUB's sort and reduction, a virtual call, the device heap and printf.
#include <algorithm>
#include <cstdio>
#include <numeric>
#include <vector>

#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>

constexpr int THREADS = 128, PER_THREAD = 4, COUNT = THREADS * PER_THREAD;

__managed__ unsigned keys[COUNT];
__managed__ unsigned total;

struct Shape {
    __device__ virtual int corners() const { return 0; }
};
struct Square : Shape {
    __device__ int corners() const override { return 4; }
};

__global__ void sort_and_sum() {
    using Sort = cub::BlockRadixSort<unsigned, THREADS, PER_THREAD>;
    using Sum = cub::BlockReduce<unsigned, THREADS>;
    __shared__ Sort::TempStorage sort_space;
    __shared__ Sum::TempStorage sum_space;
    unsigned own[PER_THREAD];
    for (int i = 0; i < PER_THREAD; ++i) own[i] = keys[threadIdx.x * PER_THREAD + i];
    Sort(sort_space).Sort(own);
    for (int i = 0; i < PER_THREAD; ++i) keys[threadIdx.x * PER_THREAD + i] = own[i];
    unsigned sum = Sum(sum_space).Sum(own);
    if (threadIdx.x == 0) total = sum;
}

__global__ void report(bool square, double half) {
    Shape *shape = square ? new Square : new Shape;
    printf("device says %d %s %.2f\n", shape->corners(), "corners", half);
    free(shape);
}

int main() {
    std::vector<unsigned> expected(COUNT);
    for (int i = 0; i < COUNT; ++i) keys[i] = expected[i] = i * 2654435761u >> 7;
    std::sort(expected.begin(), expected.end());
    sort_and_sum<<<1, THREADS>>>();
    report<<<1, 1>>>(true, 0.5);
    cudaError_t status = cudaDeviceSynchronize();
    bool right = status == cudaSuccess && std::equal(expected.begin(), expected.end(), keys) &&
                 total == std::accumulate(expected.begin(), expected.end(), 0u);
    printf("%s: %s\n", right ? "right" : "WRONG", cudaGetErrorString(status));
    return !right;
}
