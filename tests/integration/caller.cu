// A kernel that calls into callee.cu, and is called back from it.
#include <cstdio>

#include "parts.cuh"

constexpr int THREADS = 32, RESULTS = 8;
__managed__ int results[THREADS][RESULTS];

__device__ int twice(int value) { return 2 * value; }

// Calls while it holds a block of the stack whose size is known only now.
static __device__ int through_stack(int value) {
    volatile int *block = static_cast<int *>(alloca(4 * (value + 1)));
    Row row = {{value}};
    block[value] = 5;
    int moved = reversed(row).cells[39];
    return moved + block[value];
}

__global__ void call_all() {
    int thread = threadIdx.x, *out = results[thread];
    Row row;
    for (int i = 0; i < 40; ++i) row.cells[i] = i * thread;
    Pair pair = swapped({3 * thread, 20.0}, 2);
    out[0] = from_next_thread(thread * 3);
    out[1] = pick(thread);
    out[2] = triangle(thread % 8);
    out[3] = pair.small + int(pair.large);
    out[4] = reversed(row).cells[1];
    out[5] = apply(thread % 2 ? through_stack : twice, thread);
    out[6] = int(halver(thread));
    out[7] = primes[thread % 4] + base;
    if (thread == 7) announce(out[2]);
}

int main() {
    call_all<<<1, THREADS>>>();
    cudaError_t status = cudaDeviceSynchronize();
    const int host_primes[4] = {2, 3, 5, 7};
    bool right = status == cudaSuccess;
    for (int thread = 0; right && thread < THREADS; ++thread) {
        const int expected[RESULTS] = {
            (thread + 1) % 32 * 3,
            thread % 2 ? 2 * thread : 1000 + host_primes[thread / 2 % 4],
            thread % 8 * (thread % 8 + 1) / 2,
            22 + thread,
            38 * thread,
            1 + (thread % 2 ? thread + 5 : 2 * thread),
            thread / 2,
            host_primes[thread % 4] + 1000,
        };
        for (int i = 0; i < RESULTS; ++i) {
            if (results[thread][i] == expected[i]) continue;
            printf("thread %d, result %d: %d, not %d\n", thread, i, results[thread][i], expected[i]);
            right = false;
        }
    }
    printf("%s: %s\n", right ? "right" : "WRONG", cudaGetErrorString(status));
    return !right;
}
