// Run CUDA kernels on the CPU, to test their logic without a GPU. Needs g++ -std=c++20.
//
// Blocks run one after another. A block's threads are coroutines: each warp runs alone as far as
// its next barrier, forwards in even blocks and backwards in odd ones, and so does each of its
// lanes as far as the warp's next joint instruction. That is a legal schedule and the most lopsided
// one, so a missing barrier gives a wrong answer every time.
//
// The functions of ptx.cu are written here from NVIDIA's manual of PTX. Not covered: other warp
// functions, dynamic shared memory and the GPU's own rounding.
#pragma once

#ifdef __x86_64__
#pragma GCC target("popcnt")
#endif

#include <stddef.h>
#include <string.h>
#include <ucontext.h>

#include <type_traits>
#include <utility>

#define __global__ static
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static  // as on a GPU, a block finds it holding what another left

// The header of these takes longer to compile than most kernels.
extern "C" float logf(float), expf(float), sqrtf(float), fabsf(float);
#define __logf logf
static float fminf(float a, float b) { return a < b || b != b ? a : b; }
static float fmaxf(float a, float b) { return a > b || b != b ? a : b; }
static float __fdividef(float a, float b) { return a / b; }

struct dim3 {
    unsigned x, y, z;
};

static dim3 threadIdx, blockIdx;

namespace {
namespace cuda_on_cpu {

constexpr int STACK_BYTES = 1 << 16, MAX_THREADS = 256, WARP = 32, MAX_COPIES = 16;

enum class Waiting { NOT, FOR_BLOCK, FOR_WARP, FOR_NEXT_BLOCK };

struct Copy {
    void* target;
    const void* source;
};

struct Thread {
    void* resumption[5];
    Waiting waiting;
    bool vote;  // in __syncthreads_or
    Copy copies[MAX_COPIES];  // that it has started
    int n_copies;
    const unsigned *rows, *column;  // its fragments in count_common_bits
    int* counts;
};

Thread threads[MAX_THREADS], *running;
alignas(16) char stacks[MAX_THREADS][STACK_BYTES];
bool has_threads, has_any_vote;
void* scheduler[5];
void (*body)(void** arguments), **body_arguments;

// Go from one coroutine to another. swapcontext would make a system call each time.
[[gnu::noipa]] void jump(void** to) { __builtin_longjmp(to, 1); }
[[gnu::noipa]] void switch_over(void** from, void** to) {
    if (!__builtin_setjmp(from)) jump(to);
}

void wait(Waiting reason) {
    running->waiting = reason;
    switch_over(running->resumption, scheduler);
}

void serve_blocks() {
    for (;;) {
        wait(Waiting::FOR_NEXT_BLOCK);
        body(body_arguments);
    }
}

[[gnu::noipa]] void start_thread(int number) {
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = {stacks[number], 0, STACK_BYTES};
    makecontext(&context, serve_blocks, 0);
    running = threads + number;
    if (!__builtin_setjmp(scheduler)) setcontext(&context);
}

// Do a warp's mma.m16n8k256.row.col.s32.b1.b1.s32.and.popc, by the manual's layouts of fragments.
void multiply_fragments(Thread* lanes) {
    unsigned a[16][8], b[8][8];  // by row or column, and by 32 bits of k
    for (int lane = 0; lane < WARP; ++lane) {
        const int group = lane >> 2, in_group = lane % 4;
        for (int i = 0; i < 4; ++i)
            a[group + i % 2 * 8][in_group + i / 2 * 4] = lanes[lane].rows[i];
        for (int i = 0; i < 2; ++i) b[group][in_group + i * 4] = lanes[lane].column[i];
    }
    unsigned long long rows[16][4], columns[8][4];
    memcpy(rows, a, sizeof a);
    memcpy(columns, b, sizeof b);
    for (int lane = 0; lane < WARP; ++lane)
        for (int i = 0; i < 4; ++i) {
            const int row = (lane >> 2) + i / 2 * 8, column = lane % 4 * 2 + i % 2;
            int count = 0;
#pragma GCC unroll 4
            for (int k = 0; k < 4; ++k)
                count += __builtin_popcountll(rows[row][k] & columns[column][k]);
            lanes[lane].counts[i] += count;
        }
}

// Run a warp to its next barrier or its end. Return false if its lanes part at a joint instruction.
bool run_warp(unsigned first, bool backwards) {
    for (;;) {
        int n_joined = 0;
        for (unsigned turn = 0; turn < WARP; ++turn) {
            threadIdx = {first + (backwards ? WARP - 1 - turn : turn), 0, 0};
            running = threads + threadIdx.x;
            switch_over(scheduler, running->resumption);
            n_joined += running->waiting == Waiting::FOR_WARP;
        }
        if (n_joined < WARP) return !n_joined;
        multiply_fragments(threads + first);
    }
}

// Run one block. Return false if some threads waited for others that never came.
bool run_block(unsigned n_threads, bool backwards) {
    for (;;) {
        for (unsigned first = 0; first < n_threads; first += WARP)
            if (!run_warp(backwards ? n_threads - WARP - first : first, backwards)) return false;
        unsigned n_returned = 0;
        has_any_vote = false;
        for (Thread* thread = threads; thread < threads + n_threads; ++thread) {
            n_returned += thread->waiting == Waiting::FOR_NEXT_BLOCK;
            has_any_vote |= std::exchange(thread->vote, false);
        }
        if (n_returned) return n_returned == n_threads;
    }
}

template <class... Parameters>
void call(void (*kernel)(Parameters...), void** arguments) {
    [&]<size_t... I>(std::index_sequence<I...>) {
        kernel(*static_cast<Parameters*>(arguments[I])...);
    }(std::index_sequence_for<Parameters...>());
}

// Run a kernel. As for cuLaunchKernel, `arguments` points to each argument's value. `shapes` has
// the x and y of the grid, and then the threads of a block.
template <auto KERNEL>
bool launch(const unsigned* shapes, void** arguments) {
    for (int number = 0; number < MAX_THREADS && !has_threads; ++number) start_thread(number);
    body = [](void** arguments) { call(KERNEL, arguments); };
    body_arguments = arguments;
    for (unsigned b = 0; b < shapes[0] * shapes[1]; ++b) {
        blockIdx = {b % shapes[0], b / shapes[0], 0};
        has_threads = run_block(shapes[2], b % 2);  // or they are stuck, and must start again
        if (!has_threads) return false;
    }
    return true;
}

// Write numpy's name for a type, such as u8, after a * if it is a pointer. Return its end.
template <class T>
char* write_type(char* text) {
    if constexpr (std::is_pointer_v<T>) {
        *text = '*';
        return write_type<std::remove_pointer_t<T>>(text + 1);
    }
    *text++ = std::is_floating_point_v<T> ? 'f' : std::is_signed_v<T> ? 'i' : 'u';
    *text++ = '0' + sizeof(T);
    *text++ = ' ';
    return text;
}

template <class... Parameters>
const char* signature(void (*)(Parameters...)) {
    static char names[4 * sizeof...(Parameters) + 1];
    char* end = names;
    ((end = write_type<Parameters>(end)), ...);
    return names;
}

}  // namespace cuda_on_cpu
}  // namespace

static void __syncthreads() { cuda_on_cpu::wait(cuda_on_cpu::Waiting::FOR_BLOCK); }

static bool __syncthreads_or(bool vote) {
    cuda_on_cpu::running->vote = vote;
    __syncthreads();
    return cuda_on_cpu::has_any_vote;
}

static int __popc(unsigned word) { return __builtin_popcount(word); }

// PTX's lop3: bit 4a + 2b + c of TABLE.
template <int TABLE>
static unsigned logic(unsigned a, unsigned b, unsigned c) {
    const auto choose = [](unsigned by, unsigned set, unsigned clear) {
        return clear ^ (by & (set ^ clear));
    };
    const auto by_c = [=](int at) {
        return choose(c, -(TABLE >> (at + 1) & 1), -(TABLE >> at & 1));
    };
    return choose(a, choose(b, by_c(6), by_c(4)), choose(b, by_c(2), by_c(0)));
}

// PTX's cp.async. The target holds rubbish from now until the thread waits for its copies.
static void start_copy(void* target, const void* source) {
    cuda_on_cpu::Thread& thread = *cuda_on_cpu::running;
    if ((size_t(target) | size_t(source)) % 16 || thread.n_copies == cuda_on_cpu::MAX_COPIES)
        return;
    memset(target, 0x5A, 16);
    thread.copies[thread.n_copies++] = {target, source};
}

static void await_copies() {
    cuda_on_cpu::Thread& thread = *cuda_on_cpu::running;
    for (int n = std::exchange(thread.n_copies, 0); n--;)
        memcpy(thread.copies[n].target, thread.copies[n].source, 16);
}

static void count_common_bits(const unsigned (&rows)[4], const unsigned (&column)[2],
                              int (&counts)[4]) {
    cuda_on_cpu::Thread& thread = *cuda_on_cpu::running;
    thread.rows = rows, thread.column = column, thread.counts = counts;
    cuda_on_cpu::wait(cuda_on_cpu::Waiting::FOR_WARP);
}

static int min(int a, int b) { return a < b ? a : b; }
static int max(int a, int b) { return a > b ? a : b; }
static int atomicAdd(int* address, int value) { return std::exchange(*address, *address + value); }
static unsigned long long atomicAdd(unsigned long long* address, unsigned long long value) {
    return std::exchange(*address, *address + value);
}
