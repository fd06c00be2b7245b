// Count a tile of pairs, screen each table in registers, and append the few that pass.
//
// A call's state is its number of minor alleles, or 3 if it is missing; plane p holds state
// p + 1. A side with no missing call has two planes.

struct Table {
    int n[N_CLASSES][3][3];  // samples by class and by the minor alleles of row and column
};

// A class's 3 x 3 cells, from the products of the planes and each variant's samples by state.
template <int ROW_PLANES, int COLUMN_PLANES>
__device__ __forceinline__ void fill_cells(const int (&products)[ROW_PLANES][COLUMN_PLANES],
                                           const int* row_totals, const int* column_totals,
                                           int (&cells)[3][3]) {
    cells[0][0] = row_totals[0];
    cells[1][0] = row_totals[1];
    cells[2][0] = row_totals[2];
#pragma unroll
    for (int q = 0; q < COLUMN_PLANES; ++q) {
        int in_row_zero = column_totals[q + 1];
#pragma unroll
        for (int p = 0; p < ROW_PLANES; ++p) {
            in_row_zero -= products[p][q];
            if (p < 2) cells[p + 1][0] -= products[p][q];
            if (p < 2 && q < 2) cells[p + 1][q + 1] = products[p][q];
        }
        cells[0][0] -= in_row_zero;
        if (q < 2) cells[0][q + 1] = in_row_zero;
    }
}

// Screen::passes(table, cutoff) says which pairs to keep, among the rows and columns from
// start to stop. If both sides are the same variants, only pairs with row < column count.
//
// *_planes  (variants, planes, n_words); the second class starts at word `split`
// *_totals  (variants, N_CLASSES, N_STATES)
// n_hits    zeroed by the caller. It counts the hits beyond `capacity` too, which are not stored
// pairs     (capacity, 2)
// tables    (capacity, N_CLASSES, 3, 3)
//
// Launch (SIDE, SIDE) threads on a grid of (columns / TILE, rows / TILE), rounded up.
template <class Screen, int ROW_PLANES, int COLUMN_PLANES>
__global__ void __launch_bounds__(SIDE * SIDE, ROW_PLANES * COLUMN_PLANES == 4 ? 2 : 1)
screen_pairs(const unsigned long long* __restrict__ row_planes, const int* __restrict__ row_totals,
             const unsigned long long* __restrict__ column_planes,
             const int* __restrict__ column_totals, int split, int n_words, int row_start,
             int row_stop, int column_start, int column_stop, int same, float cutoff, int capacity,
             int* n_hits, int* __restrict__ pairs, int* __restrict__ tables) {
    const int first_row = row_start + blockIdx.y * TILE;
    const int first_column = column_start + blockIdx.x * TILE;
    if (same && first_row >= first_column + TILE - 1) return;

    Strip<AndPopcount::Word, ROW_PLANES> rows(row_planes, first_row, row_stop, n_words);
    Strip<AndPopcount::Word, COLUMN_PLANES> columns(column_planes, first_column, column_stop,
                                                    n_words);
    int products[N_CLASSES][SPAN][SPAN][ROW_PLANES][COLUMN_PLANES];
    multiply<AndPopcount>(rows, columns, 0, split, products[0]);
    multiply<AndPopcount>(rows, columns, split, n_words, products[1]);

#pragma unroll
    for (int k = 0; k < SPAN * SPAN; ++k) {
        const int i = k / SPAN, row = first_row + threadIdx.y + i * SIDE;
        const int j = k % SPAN, column = first_column + threadIdx.x + j * SIDE;
        if (row >= row_stop || column >= column_stop || (same && row >= column)) continue;

        Table table;
#pragma unroll
        for (int label = 0; label < N_CLASSES; ++label)
            fill_cells(products[label][i][j], row_totals + (row * N_CLASSES + label) * N_STATES,
                       column_totals + (column * N_CLASSES + label) * N_STATES, table.n[label]);
        if (!Screen::passes(table, cutoff)) continue;

        const int hit = atomicAdd(n_hits, 1);
        if (hit >= capacity) continue;
        pairs[2 * hit] = row;
        pairs[2 * hit + 1] = column;
#pragma unroll
        for (int cell = 0; cell < N_CLASSES * 9; ++cell)
            tables[hit * N_CLASSES * 9 + cell] = table.n[cell / 9][cell / 3 % 3][cell % 3];
    }
}
