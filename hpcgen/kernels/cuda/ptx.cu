// The instructions that C++ cannot spell. The tests' stand-in for a GPU has its own of each.
//
// No file has an #include, since NVRTC has no standard headers.

// The truth table of a bitwise function is that function applied to A, B and C.
constexpr int A = 0xF0, B = 0xCC, C = 0xAA;

#ifdef __CUDA_ARCH__

// Compute any bitwise function of three words in one instruction.
template <int TABLE>
__device__ __forceinline__ unsigned logic(unsigned a, unsigned b, unsigned c) {
    unsigned result;
    asm("lop3.b32 %0, %1, %2, %3, %4;" : "=r"(result) : "r"(a), "r"(b), "r"(c), "n"(TABLE));
    return result;
}

// Start to copy 16 bytes from global to shared memory. Cards before sm_80 copy them at once.
template <class Word>
__device__ __forceinline__ void start_copy(Word* target, const Word* source) {
#if __CUDA_ARCH__ >= 800
    const unsigned address = __cvta_generic_to_shared(target);
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(address), "l"(source));
#else
    *target = *source;
#endif
}

// Wait for the copies that this thread has started.
__device__ __forceinline__ void await_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

// Add to 16 x 8 counts the bits that each of 16 rows shares with each of 8 columns, out of 256.
//
// A warp does this together, on a tensor core. Its lane 4g + t gives words t and t + 4 of column g,
// and of the rows g and g + 8 in turn. It holds the counts of those rows with the columns 2t and
// 2t + 1. See "Matrix Fragments for mma.m16n8k256" in NVIDIA's manual of PTX.
__device__ __forceinline__ void count_common_bits(const unsigned (&rows)[4],
                                                  const unsigned (&column)[2], int (&counts)[4]) {
#if __CUDA_ARCH__ >= 800
    asm("mma.sync.aligned.m16n8k256.row.col.s32.b1.b1.s32.and.popc "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+r"(counts[0]), "+r"(counts[1]), "+r"(counts[2]), "+r"(counts[3])
        : "r"(rows[0]), "r"(rows[1]), "r"(rows[2]), "r"(rows[3]), "r"(column[0]), "r"(column[1]));
#else
    __trap();
#endif
}

#endif
