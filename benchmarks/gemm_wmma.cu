// One block on each SM, with so much dynamic shared memory that fewer registers buy no occupancy.
#include <mma.h>

#include "gemm.cuh"

using namespace nvcuda::wmma;

constexpr int DEPTH = 128, PITCH = DEPTH + 8, SHARED_BYTES = 2 * TILE * PITCH * sizeof(half);

extern "C" __global__ void gemm_wmma(const half* a, const half* b, float* c) {
    extern __shared__ half tiles[][PITCH];
    int warp = threadIdx.x / 32, row = warp / 2 * 32, column = warp % 2 * 64;
    for (int tile = blockIdx.x; tile < SIZE / TILE * (SIZE / TILE); tile += gridDim.x) {
        int top = tile / (SIZE / TILE) * TILE, left = tile % (SIZE / TILE) * TILE;
        fragment<accumulator, 16, 16, 16, float> sums[2][4];
        for (auto& line : sums)
            for (auto& sum : line) fill_fragment(sum, 0);
        // Four warps copy A, and four B.
        int line = warp * 32 + threadIdx.x % 32 / 16, place = threadIdx.x % 16 * 8;
        const half* source = (warp < 4 ? a + (top + line) * SIZE : b + (left + line - TILE) * SIZE) + place;
        for (int k = 0; k < SIZE; k += DEPTH) {
#pragma unroll
            for (int i = 0; i < 32; i += 2) *(int4*)&tiles[line + i][place] = *(const int4*)&source[i * SIZE + k];
            __syncthreads();
#pragma unroll
            for (int step = 0; step < DEPTH; step += 16) {
                fragment<matrix_a, 16, 16, 16, half, row_major> from_a[2];
                fragment<matrix_b, 16, 16, 16, half, col_major> from_b[4];
                for (int i = 0; i < 2; i++) {
                    load_matrix_sync(from_a[i], &tiles[row + 16 * i][step], PITCH);
                    for (int j = 0; j < 4; j++) {
                        if (i == 0) load_matrix_sync(from_b[j], &tiles[TILE + column + 16 * j][step], PITCH);
                        mma_sync(sums[i][j], from_a[i], from_b[j], sums[i][j]);
                    }
                }
            }
            __syncthreads();
        }
        float* corner = c + (top + row) * SIZE + left + column;
        for (int i = 0; i < 2; i++)
            for (int j = 0; j < 4; j++) store_matrix_sync(corner + 16 * (i * SIZE + j), sums[i][j], SIZE, mem_row_major);
    }
}

int main() {
    Problem problem;
    int multiprocessors;
    cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, 0);
    cudaFuncSetAttribute(gemm_wmma, cudaFuncAttributeMaxDynamicSharedMemorySize, SHARED_BYTES);
    gemm_wmma<<<multiprocessors, 256, SHARED_BYTES>>>(problem.a, problem.b, problem.c);
    return problem.check();
}
