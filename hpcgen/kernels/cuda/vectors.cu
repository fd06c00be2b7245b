// Plain products of vectors, by any Step. kernels/vectors.py defines the steps and their terms.
//
// A Step's RUN is the number of words that are summed before they join the rest, since short sums
// of real numbers round less.

// The sum of minima.
template <class Real>
struct Minima {
    using Word = Words<Real>;
    using Total = Real;
    static constexpr int RUN = 256, N_FIELDS = sizeof(Word) / sizeof(Real);

    Real sum = 0;

    static __device__ __forceinline__ float least(float a, float b) { return fminf(a, b); }
    static __device__ __forceinline__ double least(double a, double b) { return a < b ? a : b; }

    static __device__ __forceinline__ Word fold(Word a, Word b) {
#pragma unroll
        for (int k = 0; k < N_FIELDS; ++k) a.at[k] = least(a.at[k], b.at[k]);
        return a;
    }

    __device__ __forceinline__ void add(Word a, Word b) {
        const Word minima = fold(a, b);
#pragma unroll
        for (int k = 0; k < N_FIELDS; k += 2) sum += minima.at[k] + minima.at[k + 1];
    }

    __device__ __forceinline__ Total total() const { return sum; }
};

// The sum of a[k] d[l] over the markers k < l that lie in different 32-bit words, for the calls of
// samples.cu. `before` is the sum of a so far.
struct InOrder {
    using Word = Bits;
    using Total = int;
    static constexpr int RUN = ENDLESS;

    int before = 0, sum = 0;

    __device__ __forceinline__ void add(Word x, Word y) {
#pragma unroll
        for (int k = 0; k < 4; k += 2) {
            const unsigned homozygous = x.at[k] & y.at[k], is_opposite = x.at[k + 1] ^ y.at[k + 1];
            sum += before * __popc(~(x.at[k] | x.at[k + 1]) & ~(y.at[k] | y.at[k + 1]));
            before += __popc(homozygous) - 2 * __popc(homozygous & is_opposite);
        }
    }

    __device__ __forceinline__ Total total() const { return sum; }
};

// The sum of a[k] d[l] over all markers k < l in float64. A word has one marker's two codes.
struct RealsInOrder {
    using Word = Words<double>;
    using Total = double;
    static constexpr int RUN = ENDLESS;

    double before = 0, sum = 0;

    __device__ __forceinline__ void add(Word x, Word y) {
        sum += before * (x.at[1] * y.at[1]);
        before += x.at[0] * y.at[0];
    }

    __device__ __forceinline__ Total total() const { return sum; }
};

// Set `sums` to a thread's part of a tile's product over the words from start to stop.
template <class Step, class Product, class Word = typename Step::Word>
__device__ __forceinline__ void multiply_in_runs(const Strip<Word>& rows,
                                                 const Strip<Word>& columns, const Word* pivot,
                                                 int start, int stop,
                                                 typename Step::Total (&sums)[Product::N_HELD]) {
#pragma unroll 1
    for (int word = start; word < stop; word += Step::RUN) {
        const Product product(rows, columns, pivot, word, min(word + Step::RUN, stop));
#pragma unroll
        for (int k = 0; k < Product::N_HELD; ++k) {
            const auto total = product.total(k / Product::HELD_COLUMNS, k % Product::HELD_COLUMNS);
            sums[k] = Step::RUN < ENDLESS && word > start ? sums[k] + total : total;
        }
    }
}

// Multiply every row by every column, in each slice of slice_words words by itself. Slices let a
// few long vectors fill a card.
//
// The sides are (vectors, n_words), and `out` is (slices, n_rows, n_columns). With is_upper, the
// sums below its diagonal may be left as they were. The grid's x counts the tiles, and its y the
// slices.
template <class Step, int ROWS, int COLUMNS, bool HAS_PIVOT>
__global__ void __launch_bounds__(THREADS, BLOCKS_AT_ONCE) multiply_slices(
    const unsigned* __restrict__ row_terms, const unsigned* __restrict__ pivot_terms,
    const unsigned* __restrict__ column_terms, int n_rows, int n_columns, int n_words,
    int slice_words, int is_upper, typename Step::Total* __restrict__ out) {
    using Word = typename Step::Word;
    using Product = Tile<Step, ROWS, COLUMNS, 1, 1, HAS_PIVOT>;
    const Corner<ROWS, COLUMNS> corner(n_rows, n_columns);
    if (is_upper && corner.row >= corner.column + COLUMNS) return;

    const unsigned line = n_words;
    const Strip<Word> rows{(const Word*)row_terms + size_t(corner.row) * line, n_rows - corner.row,
                           line};
    const Strip<Word> columns{(const Word*)column_terms + size_t(corner.column) * line,
                              n_columns - corner.column, line};
    const int start = blockIdx.y * slice_words, stop = min(start + slice_words, n_words);
    typename Step::Total sums[Product::N_HELD];
    multiply_in_runs<Step, Product>(rows, columns, (const Word*)pivot_terms, start, stop, sums);

#pragma unroll 1
    for (int k = 0; k < Product::N_HELD; ++k) {
        const int row = corner.row + Product::row(k / Product::HELD_COLUMNS);
        const int column = corner.column + Product::column(k % Product::HELD_COLUMNS);
        if (row < n_rows && column < n_columns)
            out[(size_t(blockIdx.y) * n_rows + row) * n_columns + column] = sums[k];
    }
}

// Add the slices (n_slices, n_sums) to the totals, in their order. Launch a thread for each total.
template <class Part, class Total>
__global__ void __launch_bounds__(THREADS) add_slices(
    const Part* __restrict__ slices, int n_slices, int n_sums, Total* __restrict__ totals) {
    const int at = thread_number();
    if (at >= n_sums) return;
    Total total = totals[at];
    for (int slice = 0; slice < n_slices; ++slice) total += slices[size_t(slice) * n_sums + at];
    totals[at] = total;
}
