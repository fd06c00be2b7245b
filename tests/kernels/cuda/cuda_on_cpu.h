// Run CUDA kernels on the CPU, to test their logic without a GPU. Needs g++ -std=c++20.
//
// Blocks run one after another. A block's threads are coroutines: each runs alone as far as its
// next barrier, forwards in even blocks and backwards in odd ones. That is a legal schedule and
// the most lopsided one, so a missing barrier gives a wrong answer every time.
//
// Not covered: warp functions, dynamic shared memory, other inline PTX and the GPU's own rounding.
#pragma once

#include <math.h>
#include <ucontext.h>

#include <functional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#define __global__ static
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static  // as on a GPU, a block finds it holding what another left

struct dim3 {
    unsigned x, y, z;
};

static dim3 threadIdx, blockIdx;

namespace {
namespace cuda_on_cpu {

constexpr int STACK_BYTES = 1 << 16, MAX_THREADS = 1024;

struct Thread {
    ucontext_t context;
    bool has_returned;
    char stack[STACK_BYTES];
};

Thread threads[MAX_THREADS], *running;
ucontext_t scheduler;
std::function<void()> body;

void enter() {
    body();
    running->has_returned = true;
}

// Run one block. Return false if some threads waited at a barrier that others never reached.
bool run_block(dim3 shape, bool backwards) {
    const unsigned n = shape.x * shape.y;
    for (Thread* thread = threads; thread < threads + n; ++thread) {
        getcontext(&thread->context);
        thread->context.uc_stack = {thread->stack, 0, STACK_BYTES};
        thread->context.uc_link = &scheduler;
        thread->has_returned = false;
        makecontext(&thread->context, enter, 0);
    }
    for (;;) {
        unsigned n_returned = 0;
        for (unsigned turn = 0; turn < n; ++turn) {
            const unsigned t = backwards ? n - 1 - turn : turn;
            threadIdx = {t % shape.x, t / shape.x, 0};
            running = threads + t;
            swapcontext(&scheduler, &running->context);
            n_returned += running->has_returned;
        }
        if (n_returned) return n_returned == n;
    }
}

// Run a kernel. As for cuLaunchKernel, `arguments` points to each argument's value. `shapes` has
// the x and y of the grid, and then those of a block.
template <class... Parameters>
bool launch(void (*kernel)(Parameters...), const unsigned* shapes, void** arguments) {
    body = [=] {
        [&]<size_t... I>(std::index_sequence<I...>) {
            kernel(*static_cast<Parameters*>(arguments[I])...);
        }(std::index_sequence_for<Parameters...>());
    };
    for (unsigned b = 0; b < shapes[0] * shapes[1]; ++b) {
        blockIdx = {b % shapes[0], b / shapes[0], 0};
        if (!run_block({shapes[2], shapes[3], 1}, b % 2)) return false;
    }
    return true;
}

// Return numpy's name for a type, such as u8, after a * if it is a pointer.
template <class T>
std::string type_name() {
    if constexpr (std::is_pointer_v<T>) return "*" + type_name<std::remove_pointer_t<T>>();
    const char* kind = std::is_floating_point_v<T> ? "f" : std::is_signed_v<T> ? "i" : "u";
    return kind + std::to_string(sizeof(T));
}

template <class... Parameters>
const char* signature(void (*)(Parameters...)) {
    static const std::string names = ((type_name<Parameters>() + " ") + ...);
    return names.c_str();
}

}  // namespace cuda_on_cpu
}  // namespace

static void __syncthreads() { swapcontext(&cuda_on_cpu::running->context, &cuda_on_cpu::scheduler); }

// Without -march, the builtin would be a slow call.
static int __popc(unsigned word) {
    word -= word >> 1 & 0x55555555;
    word = (word & 0x33333333) + (word >> 2 & 0x33333333);
    return ((word + (word >> 4)) & 0x0F0F0F0F) * 0x01010101 >> 24;
}

// PTX's lop3, for which the kernels have a wrapper of this name: bit 4a + 2b + c of TABLE.
template <int TABLE>
static unsigned logic(unsigned a, unsigned b, unsigned c) {
    const auto choose = [](unsigned by, unsigned set, unsigned clear) {
        return clear ^ (by & (set ^ clear));
    };
    const auto by_c = [=](int at) { return choose(c, -(TABLE >> (at + 1) & 1), -(TABLE >> at & 1)); };
    return choose(a, choose(b, by_c(6), by_c(4)), choose(b, by_c(2), by_c(0)));
}

static int min(int a, int b) { return a < b ? a : b; }
static int atomicAdd(int* address, int value) { return std::exchange(*address, *address + value); }
static unsigned long long atomicAdd(unsigned long long* address, unsigned long long value) {
    return std::exchange(*address, *address + value);
}
