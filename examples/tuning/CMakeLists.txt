cmake_minimum_required(VERSION 3.24)
set(CMAKE_CUDA_ARCHITECTURES 90 CACHE STRING "Without -real, so that the program keeps its PTX for `record`")
project(neighbours CUDA)
add_executable(neighbours neighbours.cu)
