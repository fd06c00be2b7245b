// The search of pairs and triples of vectors that are all on the card. kernels/vectors.py defines
// their terms, contexts and limits, and kernels/panes.py the panes.

// Return whether a sum of minima reaches its limit. `at` has the row, the pivot and the column.
template <int WAY, class Real>
__device__ __forceinline__ bool reaches(const Real (&sums)[1], int, const int (&at)[3],
                                        const Real* scales, int width, const int*, const int*,
                                        const Real* limits) {
    const Real scale = scales[at[0]] + scales[2 * width + at[1]] + scales[4 * width + at[2]];
    return !(sums[0] < scale * limits[0]);
}

// Return whether the tally of any choice of alleles reaches its limit, or those of the first and
// last choices reach theirs together.
template <int WAY>
__device__ __forceinline__ bool reaches(const int (&sums)[1 << WAY], int n_products,
                                        const int (&at)[3], const float* scales, int width,
                                        const int* known, const int* strides, const float* limits) {
    constexpr int N_TERMS = 1 << WAY;
    float tallies[N_TERMS];
#pragma unroll
    for (int term = 0; term < N_TERMS; ++term) {
        const int* s = strides + 4 * term;
        tallies[term] = term < n_products
                            ? sums[term]
                            : known[s[0] + s[1] * at[0] + s[2] * at[1] + s[3] * at[2]];
    }
    const float n_called = tallies[N_TERMS - 1];
    // Turn each vector's two terms into its alleles' weighted tallies. A pair skips the pivot's
    // side.
#pragma unroll
    for (int vector = 0; vector < WAY; ++vector) {
        const int side = vector * (4 - WAY), stride = N_TERMS / 2 >> vector;
        const float* weights = scales + 2 * side * width + at[side];
#pragma unroll
        for (int pair = 0; pair < N_TERMS / 2; ++pair) {
            const int low = pair + (pair & -stride), high = low + stride;
            const float copies = tallies[low], called = tallies[high];
            tallies[low] = (called - copies) * weights[0];
            tallies[high] = (called + copies) * weights[width];
        }
    }
    bool is_short = tallies[0] + tallies[N_TERMS - 1] < n_called * limits[N_TERMS];
#pragma unroll
    for (int alleles = 0; alleles < N_TERMS; ++alleles)
        is_short &= tallies[alleles] < n_called * limits[alleles];
    return !is_short;
}

// Screen the ascending tuples of some panes, and append those that pass.
//
// terms   (n_planes, n_vectors, n_words)
// hits    (capacity, HIT_WORDS): a tuple's sums, and in the last three its row, pivot and column
// n_hits  zeroed by the caller. It counts the hits beyond `capacity` too
//
// A tuple has up to N_TERMS products. The grid's y counts the panes, and its x the tiles of the
// largest.
template <class Step, class Scale, int N_TERMS, int WAY, int ROWS, int COLUMNS>
__global__ void __launch_bounds__(THREADS, BLOCKS_AT_ONCE) screen_panes(
    const unsigned* __restrict__ terms, const int* __restrict__ panes,
    const Scale* __restrict__ limits, const Scale* __restrict__ scales,
    const int* __restrict__ known, const int* __restrict__ strides, int n_planes, int n_vectors,
    int n_words, int width, int capacity, int* n_hits, int* __restrict__ hits) {
    using Word = typename Step::Word;
    using Total = typename Step::Total;
    using Product = Tile<Step, ROWS, COLUMNS, 1, 1, WAY == 3>;
    struct Pane {
        int first_row, n_rows, row_step, pivot, first_column, n_columns;
    };
    const Pane& pane = ((const Pane*)panes)[blockIdx.y];
    const Corner<ROWS, COLUMNS> corner(pane.n_rows, pane.n_columns);
    const int first_row = pane.first_row + corner.row * pane.row_step;
    const int first_column = pane.first_column + corner.column;
    const int n_rows = pane.n_rows - corner.row, n_columns = pane.n_columns - corner.column;
    if (n_rows <= 0 || n_columns <= 0 || first_row >= first_column + COLUMNS - 1) return;

    // Make one product for each choice of a plane from each vector of the tuple.
    const int n_products = n_planes == 1 ? 1 : N_TERMS;
    const unsigned line = n_words;
    Total sums[N_TERMS][Product::N_HELD];
#pragma unroll 1
    for (int term = 0; term < n_products; ++term) {
        const auto vector = [=](int plane, int number) {
            return (const Word*)terms + (size_t(plane) * n_vectors + number) * line;
        };
        const Strip<Word> rows{vector(term >> (WAY - 1), first_row), n_rows, pane.row_step * line};
        const Strip<Word> columns{vector(term & 1, first_column), n_columns, line};
        const Word* pivot = vector(term >> 1 & 1, pane.pivot);
        multiply_in_runs<Step, Product>(rows, columns, pivot, 0, n_words, sums[term]);
    }

#pragma unroll 1
    for (int k = 0; k < Product::N_HELD; ++k) {
        const int i = Product::row(k / Product::HELD_COLUMNS);
        const int j = Product::column(k % Product::HELD_COLUMNS);
        const int at[3] = {first_row + i * pane.row_step, pane.pivot, first_column + j};
        if (i >= n_rows || j >= n_columns || at[2] <= at[0]) continue;

        Total tuple[N_TERMS];
#pragma unroll
        for (int term = 0; term < N_TERMS; ++term)
            tuple[term] = term < n_products ? sums[term][k] : 0;
        if (!reaches<WAY>(tuple, n_products, at, scales, width, known, strides, limits)) continue;

        const int hit = atomicAdd(n_hits, 1);
        if (hit >= capacity) continue;
        int* words = hits + hit * HIT_WORDS;
#pragma unroll
        for (int term = 0; term < N_TERMS; ++term) ((Total*)words)[term] = tuple[term];
#pragma unroll
        for (int side = 0; side < 3; ++side) words[HIT_WORDS - 3 + side] = at[side];
    }
}

// Fill the terms of Signs from .bed rows, as vectors.pack_calls does on the host.
//
// bed is (n_rows, row_bytes). Each plane of the terms is (vectors, 2 * n_pairs), and the planes lie
// plane_words apart. Launch a thread for each pair of words of each row.
__global__ void __launch_bounds__(THREADS) pack_calls(
    const unsigned char* __restrict__ bed, int n_rows, int row_bytes, int n_fields, int n_pairs,
    int n_planes, long long plane_words, unsigned* __restrict__ terms) {
    const size_t thread = thread_number(), row = thread / n_pairs;
    if (row >= n_rows) return;
    const int first_field = thread % n_pairs * 32;
    unsigned low = 0, high = 0;
    for (int bit = 0; bit < 32; ++bit) {
        const int field = first_field + bit;
        const unsigned code =
            field < n_fields ? bed[row * row_bytes + field / 4] >> field % 4 * 2 : 1;
        low |= (code & 1) << bit;
        high |= (code >> 1 & 1) << bit;
    }
    unsigned* words = terms + 2 * thread;
    words[0] = ~(low ^ high), words[1] = low;
    if (n_planes > 1) words[plane_words] = ~low | high, words[plane_words + 1] = 0;
}
