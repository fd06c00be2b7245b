// Count the genotype tables of some rows with some variants, screen each, and keep the few that
// pass. A row is a variant or a prefix.
//
// A variant's state is its number of minor alleles, and a prefix's is a cell of its variants.
// The last state is that of missing calls. Plane p holds state p + 1; variants with no missing call
// may lack the last plane.

// The samples in each class and cell. Cell 3a + b has the row's state a and the column's state b.
template <int N_CELLS>
struct Table {
    int n[N_CLASSES][N_CELLS];
};

// How far a loop over a table is unrolled. The largest tables do not fit in registers.
template <int N_CELLS>
constexpr int UNROLLING = N_CELLS > 27 ? 1 : N_CELLS;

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

// Append a row, a column and their table to the hits. Those beyond `capacity` are not stored, but
// n_hits counts them too.
template <int N_CELLS>
__device__ __forceinline__ void append(int row, int column, const Table<N_CELLS>& table,
                                       int capacity, int* n_hits, int* hits) {
    const int hit = atomicAdd(n_hits, 1);
    if (hit >= capacity) return;
    int* words = hits + hit * (2 + N_CLASSES * N_CELLS);
    words[0] = row;
    words[1] = column;
#pragma unroll
    for (int k = 0; k < N_CLASSES * N_CELLS; ++k) words[2 + k] = table.n[k / N_CELLS][k % N_CELLS];
}

// Screen the tables of every row with every later column, and append those that pass.
//
// *_planes  (items, planes, n_words)
// *_totals  (items, N_CLASSES, states)
// *_extra   (variants,): a number more for the screen, if IS_WEIGHTED
// after     (n_rows,): the number of each prefix's last variant. Variants are numbered from
//           first_row_variant in the rows, and from first_column_variant in the columns
// passes    (n_passes, 4): a first word, a word to stop at, a weight, and the class to add to
// masks     (n_passes, n_words): the samples of each pass. Unless IS_WEIGHTED, the passes are the
//           two classes, and need no masks
// n_hits    zeroed by the caller
//
// Launch a block for each tile of ROWS x COLUMNS.
template <class Screen, int N_CELLS, int ROWS, int COLUMNS, int ROW_PLANES, int COLUMN_PLANES,
          bool IS_WEIGHTED>
__global__ void __launch_bounds__(THREADS, N_CELLS > 27 ? 1 : BLOCKS_AT_ONCE) screen_tables(
    const unsigned* __restrict__ row_planes, const int* __restrict__ row_totals,
    const float* __restrict__ row_extra, const int* __restrict__ after,
    const unsigned* __restrict__ column_planes, const int* __restrict__ column_totals,
    const float* __restrict__ column_extra, const unsigned* __restrict__ masks,
    const int* __restrict__ passes, int n_passes, int n_words, int n_rows, int n_columns,
    int first_row_variant, int first_column_variant, float cutoff, int capacity, int* n_hits,
    int* __restrict__ hits) {
    // A prefix has more planes than registers could hold the sums of, so it takes several turns.
    constexpr int PLANES_A_TURN = ROW_PLANES < 3 ? ROW_PLANES : 3;
    using Product = Tile<CommonBits, ROWS, COLUMNS, PLANES_A_TURN, COLUMN_PLANES, IS_WEIGHTED>;
    const Corner<ROWS, COLUMNS> corner(n_rows, n_columns);
    const auto is_wanted = [=](int row, int column) {
        if (row >= n_rows || column >= n_columns) return false;
        return first_column_variant + column > (N_CELLS > 9 ? after[row] : first_row_variant + row);
    };

    // Leave if no row meets even the tile's last column.
    const int last_column = min(corner.column + COLUMNS, n_columns) - 1;
    if (!__syncthreads_or(is_wanted(corner.row + threadIdx.x % ROWS, last_column))) return;

    // Multiply the planes in each pass, and add the weighted products to its class.
    int sums[Product::N_HELD][N_CLASSES][ROW_PLANES][COLUMN_PLANES];
    if constexpr (IS_WEIGHTED) memset(sums, 0, sizeof sums);
    const unsigned line = n_words;
    const Bits* first_row = (const Bits*)row_planes + size_t(corner.row) * ROW_PLANES * line;
    const Bits* first_column =
        (const Bits*)column_planes + size_t(corner.column) * COLUMN_PLANES * line;
    const Strip<Bits> columns{first_column, n_columns - corner.column, COLUMN_PLANES * line, line};
#pragma unroll 1
    for (int turn = 0; turn < n_passes * (ROW_PLANES / PLANES_A_TURN); ++turn) {
        const int pass = turn % n_passes, plane = turn / n_passes * PLANES_A_TURN;
        const Strip<Bits> rows{first_row + plane * line, n_rows - corner.row, ROW_PLANES * line,
                               line};
        const Bits* mask = (const Bits*)masks + pass * line;
        const Product product(rows, columns, mask, passes[4 * pass], passes[4 * pass + 1]);

        const int weight = passes[4 * pass + 2], label = passes[4 * pass + 3];
#pragma unroll
        for (int k = 0; k < Product::N_HELD; ++k)
#pragma unroll
            for (int m = 0; m < PLANES_A_TURN * COLUMN_PLANES; ++m) {
                const int p = m / COLUMN_PLANES, q = m % COLUMN_PLANES;
                const int count =
                    product.total(k / Product::HELD_COLUMNS, k % Product::HELD_COLUMNS, p, q);
                int& sum = sums[k][label][plane + p][q];
                sum = IS_WEIGHTED ? sum + weight * count : count;
            }
    }

    // Make the table of each of this thread's pairs, and screen it.
#pragma unroll 1
    for (int k = 0; k < Product::N_HELD; ++k) {
        const int row = corner.row + Product::row(k / Product::HELD_COLUMNS);
        const int column = corner.column + Product::column(k % Product::HELD_COLUMNS);
        if (!is_wanted(row, column)) continue;

        Table<N_CELLS> table;
#pragma unroll UNROLLING<N_CELLS>
        for (int label = 0; label < N_CLASSES; ++label)
            fill_cells(sums[k][label], row_totals + (row * N_CLASSES + label) * (N_CELLS / 3 + 1),
                       column_totals + (column * N_CLASSES + label) * N_STATES, table.n[label]);
        const float extra = IS_WEIGHTED ? row_extra[row] + column_extra[column] : 0;
        if (Screen::passes(table, cutoff, extra))
            append(row, column, table, capacity, n_hits, hits);
    }
}
