// The files beside this one hold it for sm_89 and sm_90a, as cubins and as PTX:
//   G="-gencode arch=compute_89,code=[sm_89,compute_89] -gencode arch=compute_90a,code=[sm_90a,compute_90a]"
//   nvcc $G -fatbin fill.cu -Xfatbin=-compress-all --compress-mode=speed -o lz4.fatbin
//   nvcc $G -fatbin fill.cu -Xfatbin=-compress-all,-concat -o grouped.fatbin
//   nvcc $G -c fill.cu -o fill.o    # the cubins as they are, and the PTX in Zstandard
extern "C" __global__ void fill(int *out) { out[threadIdx.x] = 7; }
