// The product that every method shares: a matrix product whose multiply-add is a parameter.
//
// A block of SIDE x SIDE threads makes TILE x TILE pairs of variants. Thread (y, x) keeps the
// rows y, y + SIDE, ... and the columns x, x + SIDE, ... in registers, while the words pass
// through shared memory SIDE at a time. program.py defines the sizes.
//
// There is no #include, since NVRTC has no standard headers.

constexpr int SPAN = TILE / SIDE;  // variants of each side that a thread holds

// logic() computes any bitwise function of three words in one instruction. TABLE is that function
// applied to A, B and C. Left to itself, the compiler needs five instructions for the adder below.
constexpr int A = 0xF0, B = 0xCC, C = 0xAA;
#ifdef __CUDA_ARCH__
template <int TABLE>
__device__ __forceinline__ unsigned logic(unsigned a, unsigned b, unsigned c) {
    unsigned result;
    asm("lop3.b32 %0, %1, %2, %3, %4;" : "=r"(result) : "r"(a), "r"(b), "r"(c), "n"(TABLE));
    return result;
}
#endif

// A running count of the bits that are set in both words, with one popcount for two 32-bit halves.
//
// A GPU does logic four times as fast as popcounts. So both halves go into a carry-save adder,
// at three logic instructions in all, and only its carries are counted.
struct AndPopcount {
    using Word = unsigned long long;
    using Total = int;

    unsigned ones = 0;  // the low bit of 32 counters
    int twos = 0;

    __device__ __forceinline__ void add(Word a, Word b) {
        const unsigned half = logic<A ^ (B & C)>(ones, a, b);
        const unsigned whole = logic<A ^ (B & C)>(half, a >> 32, b >> 32);
        twos += __popc(logic<(A & ~B) | (B & ~C)>(ones, half, whole));
        ones = whole;
    }

    __device__ __forceinline__ Total total() const { return 2 * twos + __popc(ones); }
};

// One side of a tile: the variants from `first`, of an array (variants, n_planes, n_words)
// of fewer than 2**31 words.
template <class Word, int PLANES>
struct Strip {
    // The spare word puts the variants that a warp reads together into different banks.
    using Shared = Word[PLANES][TILE][SIDE + 1];

    const Word* planes;
    int n_words;
    unsigned variants[SPAN];  // offsets of the variants that this thread copies; pointers spill
    Word fetched[SPAN][PLANES];

    // From `stop` on the last variant repeats, so that every thread reaches every barrier.
    __device__ __forceinline__ Strip(const Word* planes, int first, int stop, int n_words,
                                     int n_planes = PLANES)
        : planes(planes), n_words(n_words) {
#pragma unroll
        for (int i = 0; i < SPAN; ++i) {
            const int variant = min(first + int(threadIdx.y) + i * SIDE, stop - 1);
            variants[i] = variant * n_planes * n_words;
        }
    }

    // Load this thread's share of the SIDE words that start at `step` into its registers.
    // x runs along the words, so that loads coalesce. Words from `stop` on are zero.
    __device__ __forceinline__ void fetch(int step, int stop) {
        const int word = step + threadIdx.x;
#pragma unroll
        for (int i = 0; i < SPAN; ++i)
#pragma unroll
            for (int p = 0; p < PLANES; ++p)
                fetched[i][p] = word < stop ? planes[variants[i] + p * n_words + word] : Word();
    }

    // Copy the fetched words to shared memory, where the whole block can read them.
    __device__ __forceinline__ void share(Shared& shared) const {
#pragma unroll
        for (int i = 0; i < SPAN; ++i)
#pragma unroll
            for (int p = 0; p < PLANES; ++p)
                shared[p][threadIdx.y + i * SIDE][threadIdx.x] = fetched[i][p];
    }
};

// Combine the words start .. stop of each plane of each row with each plane of each column.
// Combine is a sum like AndPopcount, which two zero words must leave as it is.
template <class Combine, class Rows, class Columns, int ROW_PLANES, int COLUMN_PLANES>
__device__ __forceinline__ void multiply(
    Rows& rows, Columns& columns, int start, int stop,
    typename Combine::Total (&totals)[SPAN][SPAN][ROW_PLANES][COLUMN_PLANES]) {
    using Word = typename Combine::Word;
    __shared__ typename Strip<Word, ROW_PLANES>::Shared row_words;
    __shared__ typename Strip<Word, COLUMN_PLANES>::Shared column_words;
    constexpr int HEIGHT = SPAN * ROW_PLANES, WIDTH = SPAN * COLUMN_PLANES;
    Combine sums[HEIGHT][WIDTH];

    rows.fetch(start, stop);
    columns.fetch(start, stop);
    for (int step = start; step < stop; step += SIDE) {
        rows.share(row_words);
        columns.share(column_words);
        __syncthreads();

        rows.fetch(step + SIDE, stop);  // these loads travel while the loop below computes
        columns.fetch(step + SIDE, stop);
#pragma unroll 2
        for (int w = 0; w < SIDE; ++w) {
#pragma unroll
            for (int r = 0; r < HEIGHT; ++r) {
                const Word row = row_words[r / SPAN][threadIdx.y + r % SPAN * SIDE][w];
#pragma unroll
                for (int c = 0; c < WIDTH; ++c)
                    sums[r][c].add(row, column_words[c / SPAN][threadIdx.x + c % SPAN * SIDE][w]);
            }
        }
        __syncthreads();  // all have read the words before any replaces them
    }

#pragma unroll
    for (int r = 0; r < HEIGHT; ++r)
#pragma unroll
        for (int c = 0; c < WIDTH; ++c)
            totals[r % SPAN][c % SPAN][r / SPAN][c / SPAN] = sums[r][c].total();
}
