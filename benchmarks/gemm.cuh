// What the two GEMMs share: C = A * transpose(B) on square matrices of small integers, so that the check is exact.
#include <cstdio>
#include <cuda_fp16.h>
#include <vector>

constexpr int SIZE = 4096, TILE = 128;

struct Problem {
    half *a, *b;
    float* c;

    static int element(int row, int k, int seed) { return (row * seed + k * (seed + 2) + row * k / 7) % 5 - 2; }

    static half* upload(int seed) {
        std::vector<half> host(SIZE * SIZE);
        for (int i = 0; i < SIZE * SIZE; i++) host[i] = element(i / SIZE, i % SIZE, seed);
        half* device;
        cudaMalloc(&device, sizeof(half) * host.size());
        cudaMemcpy(device, host.data(), sizeof(half) * host.size(), cudaMemcpyHostToDevice);
        return device;
    }

    Problem() : a(upload(1)), b(upload(7)) { cudaMalloc(&c, sizeof(float) * SIZE * SIZE); }

    // Gives the exit code.
    int check() const {
        std::vector<float> got(SIZE * SIZE);
        if (cudaMemcpy(got.data(), c, sizeof(float) * got.size(), cudaMemcpyDeviceToHost)) return puts("no result"), 1;
        for (int i = 0; i < SIZE * SIZE; i += 4099) {
            int want = 0;
            for (int k = 0; k < SIZE; k++) want += element(i / SIZE, k, 1) * element(i % SIZE, k, 7);
            if (got[i] != want) return printf("element %d is %g, not %d\n", i, got[i], want), 1;
        }
        return puts("right"), 0;
    }
};
