// The tables, hit buffer and parameters that the kernels of pairs.cu and layers.cu share.
//
// A variant's state is its number of minor alleles, and a prefix's is a cell of its variants.
// The last state is that of missing calls. Plane p holds state p + 1; a side with no missing call
// may lack the last plane.

// The samples in each class and cell. Cell 3a + b has the row's state a and the column's state b.
template <int N_CELLS>
struct Table {
    int n[N_CLASSES][N_CELLS];
};

// Fill one class's cells from the products of the planes and each side's samples in each state.
// State 0 has no plane, so its cells follow by subtraction.
template <int ROW_PLANES, int COLUMN_PLANES, int N_CELLS>
__device__ __forceinline__ void fill_cells(const int (&products)[ROW_PLANES][COLUMN_PLANES],
                                           const int* row_totals, const int* column_totals,
                                           int (&cells)[N_CELLS]) {
    constexpr int HEIGHT = N_CELLS / 3;
#pragma unroll
    for (int a = 0; a < HEIGHT; ++a) cells[3 * a] = row_totals[a];
#pragma unroll
    for (int q = 0; q < COLUMN_PLANES; ++q) {
        int in_row_zero = column_totals[q + 1];
#pragma unroll
        for (int p = 0; p < ROW_PLANES; ++p) {
            in_row_zero -= products[p][q];
            if (p + 1 < HEIGHT) cells[3 * (p + 1)] -= products[p][q];
            if (p + 1 < HEIGHT && q < 2) cells[3 * (p + 1) + q + 1] = products[p][q];
        }
        cells[0] -= in_row_zero;
        if (q < 2) cells[q + 1] = in_row_zero;
    }
}

// Append a pair and its table to the hit buffer. Hits beyond `capacity` are not stored, but n_hits
// counts them too.
template <int N_CELLS>
__device__ __forceinline__ void append(int row, int column, const Table<N_CELLS>& table,
                                       int capacity, int* n_hits, int* pairs, int* tables) {
    const int hit = atomicAdd(n_hits, 1);
    if (hit >= capacity) return;
    pairs[2 * hit] = row;
    pairs[2 * hit + 1] = column;
#pragma unroll
    for (int k = 0; k < N_CLASSES * N_CELLS; ++k)
        tables[hit * N_CLASSES * N_CELLS + k] = table.n[k / N_CELLS][k % N_CELLS];
}

// The parameters of screen_pairs and screen_layers. They look at the rows and columns from start to
// stop for which first + column > after[row], and keep those that Screen::passes accepts.
//
// *_planes  (variants, planes, n_words)
// *_totals  (variants, N_CLASSES, states)
// passes    (n_passes, 4): a first word, a word to stop at, a weight, and the class to add to
// masks     (n_passes, n_words): the samples of each pass
// n_hits    zeroed by the caller
//
// Launch (SIDE, SIDE) threads on a grid of (columns / TILE, rows / TILE), rounded up.
#define SCREEN_PARAMETERS                                                                        \
    const unsigned long long *__restrict__ row_planes, const int *__restrict__ row_totals,       \
        const float *__restrict__ row_extra, const int *__restrict__ after,                      \
        const unsigned long long *__restrict__ masks, const int *__restrict__ passes,            \
        const unsigned long long *__restrict__ column_planes,                                    \
        const int *__restrict__ column_totals, const float *__restrict__ column_extra,           \
        int n_passes, int split, int n_words, int row_start, int row_stop, int column_start,     \
        int column_stop, int first, float cutoff, int capacity, int *n_hits,                     \
        int *__restrict__ pairs, int *__restrict__ tables
