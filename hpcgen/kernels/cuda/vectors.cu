// Products of blocks of vectors, and their screens. kernels/vectors.py defines the terms, windows,
// contexts and limits. A tile's planes hold more vectors here, so a block makes WIDE x WIDE tuples.
//
// Each Step of kernels/vectors.py is a struct. Its add() takes a word of a row and of a column, its
// total() returns the sum, and its fold() joins a pivot's word to a row's. RUN is the number of
// words that are summed before they join the rest.

constexpr int DEPTH = WIDE / TILE;  // planes of a strip
constexpr int HELD = SPAN * DEPTH;  // vectors of each side that a thread holds
constexpr int MOST_TERMS = 8;

// The sum of products of -1, 0 and 1. One more than a product is a number of two bits, which goes
// into a carry-save adder, so that 32 fields take one popcount.
struct Signs {
    using Word = unsigned long long;
    using Total = int;
    using Scale = float;
    static constexpr int RUN = CHUNK;

    unsigned ones = 0;
    int twos = 0;

    static __device__ __forceinline__ Word fold(Word a, Word b) {
        return (a & b & 0xFFFFFFFFull) | ((a ^ b) & ~0xFFFFFFFFull);
    }

    __device__ __forceinline__ void add(Word a, Word b) {
        const unsigned after = logic<(A ^ ~(B & C)) & 255>(ones, a, b);
        const unsigned sign = (a ^ b) >> 32;
        twos += __popc(logic<((B & ~C) | ~((B ^ C) | A)) & 255>(sign, ones, after)) - 16;
        ones = after;
    }

    __device__ __forceinline__ Total total() const { return 2 * twos + __popc(ones); }
};

struct alignas(8) TwoFloats {
    float x, y;
};

// The sum of minima in float32, two fields to a word.
struct Minima {
    using Word = TwoFloats;
    using Total = float;
    using Scale = float;
    static constexpr int RUN = CHUNK;

    float sum = 0;

    static __device__ __forceinline__ Word fold(Word a, Word b) {
        return {fminf(a.x, b.x), fminf(a.y, b.y)};
    }

    __device__ __forceinline__ void add(Word a, Word b) { sum += fminf(a.x, b.x) + fminf(a.y, b.y); }
    __device__ __forceinline__ Total total() const { return sum; }
};

// The sum of minima in float64.
struct DoubleMinima {
    using Word = double;
    using Total = double;
    using Scale = double;
    static constexpr int RUN = CHUNK;

    double sum = 0;

    static __device__ __forceinline__ Word fold(Word a, Word b) { return fmin(a, b); }
    __device__ __forceinline__ void add(Word a, Word b) { sum += fmin(a, b); }
    __device__ __forceinline__ Total total() const { return sum; }
};

// The base of the steps that have neither pivots nor screens. Their words are summed in one run.
template <class W, class T, class S>
struct Plain {
    using Word = W;
    using Total = T;
    using Scale = S;
    static constexpr int RUN = 1 << 30;

    static __device__ __forceinline__ Word fold(Word a, Word) { return a; }
};

// The number of bits that two vectors share.
struct CommonBits : Plain<unsigned long long, int, float> {
    AndPopcount sum;

    __device__ __forceinline__ void add(Word a, Word b) { sum.add(a, b); }
    __device__ __forceinline__ Total total() const { return sum.total(); }
};

// The sum of a[k] d[l] over markers k < l. Each 16 bits scan their own markers, eight to a word,
// and `before` is their sum of a so far. kernels/samples.py describes the layout.
struct InOrder : Plain<unsigned long long, int, float> {
    int before[2] = {}, sum = 0;

    __device__ __forceinline__ void add(Word a, Word b) {
        const unsigned same = a & b, both = (a & b) >> 32;
        const unsigned opposite = a & ((b & 0x00FF00FF) << 8 | (b >> 8 & 0x00FF00FF));
#pragma unroll
        for (int half = 0; half < 2; ++half) {
            const unsigned mask = 0xFFFFu << 16 * half;
            sum += before[half] * __popc(both & mask);
            before[half] += __popc(same & mask) - __popc(opposite & mask);
        }
    }

    __device__ __forceinline__ Total total() const { return sum; }
};

struct TwoDoubles {
    double a, d;
};

// The sum of a[k] d[l] over markers k < l in float64, one marker to a word.
struct RealsInOrder : Plain<TwoDoubles, double, double> {
    double before = 0, sum = 0;

    __device__ __forceinline__ void add(Word x, Word y) {
        sum += before * (x.d * y.d);
        before += x.a * y.a;
    }

    __device__ __forceinline__ Total total() const { return sum; }
};

// A Strip of the vectors that a list names in groups of STEP. Any pivot is folded into them.
template <class Combine, int STEP>
struct ListedStrip : Strip<typename Combine::Word, DEPTH> {
    using Word = typename Combine::Word;
    const Word* pivot = nullptr;
    unsigned listed[SPAN][DEPTH];

    // Past the end of the list or the block, the last vector repeats.
    __device__ __forceinline__ ListedStrip(const int* list, int first, int length, int n_vectors,
                                           int n_words)
        : Strip<Word, DEPTH>(nullptr, 0, 1, n_words) {
#pragma unroll
        for (int k = 0; k < HELD; ++k) {
            const int position = min(first + int(threadIdx.y) + k * SIDE, length * STEP - 1);
            const int vector = min(list[position / STEP] * STEP + position % STEP, n_vectors - 1);
            listed[k % SPAN][k / SPAN] = vector * n_words;
        }
    }

    __device__ __forceinline__ void fetch(int step, int stop) {
        const int word = step + threadIdx.x;
#pragma unroll
        for (int k = 0; k < HELD; ++k) {
            Word& value = this->fetched[k % SPAN][k / SPAN];
            value = word < stop ? this->planes[listed[k % SPAN][k / SPAN] + word] : Word();
            if (pivot && word < stop) value = Combine::fold(value, pivot[word]);
        }
    }
};

// Return whether a sum of minima reaches its limit. All its terms are in `sums`, and `at` has the
// indices of the row, the pivot and the column.
template <class Real>
__device__ __forceinline__ bool reaches(const Real* sums, int, int, const int (&at)[3],
                                        const Real* scales, int width, const int*, const int*,
                                        const Real* limits) {
    const Real scale = scales[at[0]] + scales[2 * width + at[1]] + scales[4 * width + at[2]];
    return !(sums[0] < scale * limits[0]);
}

// Return whether the tally of any choice of alleles reaches its limit, or those of the first and
// last choices reach theirs together.
__device__ __forceinline__ bool reaches(const int* sums, int n_products, int way,
                                        const int (&at)[3], const float* scales, int width,
                                        const int* known, const int* strides, const float* limits) {
    const int n_terms = 1 << way;
    float tallies[MOST_TERMS];
    for (int term = 0; term < n_terms; ++term) {
        const int* s = strides + 4 * term;
        tallies[term] = term < n_products ? sums[term]
                                          : known[s[0] + s[1] * at[0] + s[2] * at[1] + s[3] * at[2]];
    }
    const float n_called = tallies[n_terms - 1];
    // Turn each vector's two terms into its alleles' weighted tallies. A pair skips the pivot's
    // side.
    for (int side = 0, stride = n_terms / 2; stride; side += 4 - way, stride /= 2) {
        const float* weights = scales + 2 * side * width + at[side];
        for (int pair = 0; pair < n_terms / 2; ++pair) {
            float* tally = tallies + pair + (pair & -stride);
            const float copies = tally[0], called = tally[stride];
            tally[0] = (called - copies) * weights[0];
            tally[stride] = (called + copies) * weights[width];
        }
    }
    bool is_short = tallies[0] + tallies[n_terms - 1] < n_called * limits[n_terms];
    for (int alleles = 0; alleles < n_terms; ++alleles)
        is_short &= tallies[alleles] < n_called * limits[alleles];
    return !is_short;
}

// Multiply a window of two blocks of vectors by the step Combine.
// Launch (SIDE, SIDE) threads on a grid of (columns / WIDE, rows / WIDE), rounded up.
//
// Unless SCREENS, `out` gets the sums in the window's shape. Otherwise it gets those of each hit,
// MOST_TERMS words apart; n_hits, zeroed by the caller, counts the hits beyond `capacity` too.
template <class Combine, bool SCREENS>
__global__ void __launch_bounds__(SIDE * SIDE, 1) multiply_vectors(
    const unsigned long long* __restrict__ row_terms,
    const unsigned long long* __restrict__ pivot_terms,
    const unsigned long long* __restrict__ column_terms, const int* __restrict__ rows,
    const int* __restrict__ groups, const int* __restrict__ after,
    const typename Combine::Scale* __restrict__ limits,
    const typename Combine::Scale* __restrict__ scales, const int* __restrict__ known,
    const int* __restrict__ strides, int n_row_vectors, int n_pivot_vectors, int n_columns,
    int n_words, int n_rows, int n_groups, int pivot, int n_planes, int width, int capacity,
    int* n_hits, int* __restrict__ indices, int* __restrict__ out) {
    using Word = typename Combine::Word;
    using Total = typename Combine::Total;
    const int first_row = blockIdx.y * WIDE, first_column = blockIdx.x * WIDE;
    const int last_group = groups[min((first_column + WIDE) / GROUP, n_groups) - 1];
    if (SCREENS && after[first_row] >= GROUP * last_group + GROUP - 1) return;

    // Make one product for each choice of a plane from each vector of the tuple.
    const int way = pivot < 0 ? 2 : 3, n_products = n_planes == 1 ? 1 : 1 << way;
    ListedStrip<Combine, 1> down(rows, first_row, n_rows, n_row_vectors, n_words);
    ListedStrip<Combine, GROUP> across(groups, first_column, n_groups, n_columns, n_words);
    Total sums[HELD * HELD][MOST_TERMS];
#pragma unroll 1
    for (int term = 0; term < n_products; ++term) {
        const auto plane = [=](const unsigned long long* terms, int vector) {
            return reinterpret_cast<const Word*>(terms) + 1ll * vector * n_words;
        };
        down.planes = plane(row_terms, (term >> (way - 1)) * n_row_vectors);
        across.planes = plane(column_terms, (term & 1) * n_columns);
        if (way == 3) down.pivot = plane(pivot_terms, (term >> 1 & 1) * n_pivot_vectors + pivot);
#pragma unroll 1
        for (int start = 0; start < n_words; start += Combine::RUN) {  // short sums round less
            Total totals[SPAN][SPAN][DEPTH][DEPTH];
            multiply<Combine>(down, across, start, min(start + Combine::RUN, n_words), totals);
#pragma unroll
            for (int k = 0; k < HELD * HELD; ++k) {
                const int i = k / HELD, j = k % HELD;
                const Total run_total = totals[i % SPAN][j % SPAN][i / SPAN][j / SPAN];
                sums[k][term] = start ? sums[k][term] + run_total : run_total;
            }
        }
    }

    // Store the sums of each of this thread's tuples, or with a screen only those of the hits.
#pragma unroll 1
    for (int k = 0; k < HELD * HELD; ++k) {
        const int i = first_row + threadIdx.y + k / HELD * SIDE;
        const int j = first_column + threadIdx.x + k % HELD * SIDE;
        if (i >= n_rows || j >= n_groups * GROUP) continue;
        Total* target = reinterpret_cast<Total*>(out) + i * n_groups * GROUP + j;
        int step = n_rows * n_groups * GROUP;
        if (SCREENS) {
            const int at[3] = {rows[i], way == 3 ? pivot : 0, groups[j / GROUP] * GROUP + j % GROUP};
            if (at[2] <= after[i] || at[2] >= n_columns) continue;
            if (!reaches(sums[k], n_products, way, at, scales, width, known, strides, limits)) continue;
            const int hit = atomicAdd(n_hits, 1);
            if (hit >= capacity) continue;
            indices[2 * hit] = at[0], indices[2 * hit + 1] = at[2];
            target = reinterpret_cast<Total*>(out + hit * MOST_TERMS), step = 1;
        }
        for (int term = 0; term < n_products; ++term) target[term * step] = sums[k][term];
    }
}
