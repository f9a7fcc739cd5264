// Sums a kernel function over all pairs of points, and prints its own time.
#include <cstdio>
#include <vector>

constexpr int POINTS = 16384, RUNS = 20;

__global__ void density(const float4 *__restrict__ points, float *__restrict__ sums, int count) {
    const float4 own = points[blockIdx.x * blockDim.x + threadIdx.x];
    float sum = 0;
    for (int other = 0; other < count; ++other) {
        const float4 point = points[other];
        const float x = point.x - own.x, y = point.y - own.y, z = point.z - own.z;
        sum += point.w * __expf(-(x * x + y * y + z * z));
    }
    sums[blockIdx.x * blockDim.x + threadIdx.x] = sum;
}

int main() {
    std::vector<float4> host(POINTS);
    for (int index = 0; index < POINTS; ++index) host[index] = {index % 31 / 8.f, index % 37 / 8.f, index % 41 / 8.f, 1};
    float4 *points;
    float *sums, first, milliseconds;
    cudaEvent_t start, end;
    cudaMalloc(&points, POINTS * sizeof *points);
    cudaMalloc(&sums, POINTS * sizeof *sums);
    cudaMemcpy(points, host.data(), POINTS * sizeof *points, cudaMemcpyHostToDevice);
    cudaEventCreate(&start);
    cudaEventCreate(&end);
    for (int run = -1; run < RUNS; ++run) {
        if (run == 0) cudaEventRecord(start);
        density<<<POINTS / 128, 128>>>(points, sums, POINTS);
    }
    cudaEventRecord(end);
    if (cudaError_t error = cudaMemcpy(&first, sums, sizeof first, cudaMemcpyDeviceToHost)) {
        fprintf(stderr, "%s\n", cudaGetErrorString(error));
        return 1;
    }
    cudaEventElapsedTime(&milliseconds, start, end);
    printf("%.1f us, first sum %.6f\n", 1000 * milliseconds / RUNS, first);
}
