// A fault on a known line, for compute-sanitizer to name.
__global__ void overrun(int *cells, int count) {
    cells[0] = 1;
    cells[count] = 2;
}

int main() {
    int *cells;
    cudaMalloc(&cells, 4 * sizeof *cells);
    overrun<<<1, 1>>>(cells, 4);
    cudaDeviceSynchronize();
}
