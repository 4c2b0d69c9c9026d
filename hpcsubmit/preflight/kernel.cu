// The smallest program that proves a GPU usable: it needs memory on the card, and code for it.
#include <cstdio>

__global__ void answer(int *value) { *value = 42; }

int main() {
    int *on_card, value = 0;
    cudaError_t error = cudaMalloc(&on_card, sizeof value);
    if (!error) {
        answer<<<1, 1>>>(on_card);
        error = cudaGetLastError();
    }
    if (!error) error = cudaMemcpy(&value, on_card, sizeof value, cudaMemcpyDeviceToHost);
    if (error) puts(cudaGetErrorString(error));
    else printf("the kernel answered %d\n", value);
    return error || value != 42;
}
