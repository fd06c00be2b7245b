// Count and screen tables as pairs.cu does, for rows that are prefixes or whose samples carry
// weights.
//
// Their sums would not fit in registers, so the tile takes three planes and one pass at a time, and
// adds its products to the thread's local memory. The rows have all their planes.

// A Strip of three planes that keeps only the samples in a mask.
struct MaskedStrip : Strip<AndPopcount::Word, 3> {
    using Strip::Strip;
    const AndPopcount::Word* mask;

    __device__ __forceinline__ void fetch(int step, int stop) {
        Strip::fetch(step, stop);
        const int word = step + threadIdx.x;
        const AndPopcount::Word kept = word < stop ? mask[word] : 0;
#pragma unroll
        for (int k = 0; k < SPAN * 3; ++k) fetched[k / 3][k % 3] &= kept;
    }
};

template <class Screen, int N_CELLS, int COLUMN_PLANES>
__global__ void __launch_bounds__(SIDE * SIDE, 1) screen_layers(SCREEN_PARAMETERS) {
    constexpr int ROW_PLANES = N_CELLS / 3;
    const int first_row = row_start + blockIdx.y * TILE;
    const int first_column = column_start + blockIdx.x * TILE;
    // Leave if even the tile's first row meets none of its columns.
    if (after[first_row] - first >= first_column + TILE - 1) return;

    // Multiply three planes of the rows in each pass, and add the weighted products to its class.
    int sums[SPAN * SPAN][N_CLASSES][ROW_PLANES][COLUMN_PLANES] = {};
    Strip<AndPopcount::Word, COLUMN_PLANES> columns(column_planes, first_column, column_stop,
                                                    n_words);
#pragma unroll 1
    for (int turn = 0; turn < n_passes * (ROW_PLANES / 3); ++turn) {
        const int pass = turn % n_passes, plane = turn / n_passes * 3;
        MaskedStrip rows(row_planes + plane * n_words, first_row, row_stop, n_words, ROW_PLANES);
        rows.mask = masks + pass * n_words;
        int products[SPAN][SPAN][3][COLUMN_PLANES];
        multiply<AndPopcount>(rows, columns, passes[4 * pass], passes[4 * pass + 1], products);

        const int weight = passes[4 * pass + 2], label = passes[4 * pass + 3];
#pragma unroll
        for (int k = 0; k < SPAN * SPAN; ++k)
#pragma unroll
            for (int m = 0; m < 3 * COLUMN_PLANES; ++m)
                sums[k][label][plane + m % 3][m / 3] +=
                    weight * products[k / SPAN][k % SPAN][m % 3][m / 3];
    }

    // Make the table of each of this thread's pairs, and screen it.
#pragma unroll 1
    for (int k = 0; k < SPAN * SPAN; ++k) {
        const int row = first_row + threadIdx.y + k / SPAN * SIDE;
        const int column = first_column + threadIdx.x + k % SPAN * SIDE;
        if (row >= row_stop || column >= column_stop || after[row] - first >= column) continue;

        Table<N_CELLS> table;
#pragma unroll 1
        for (int label = 0; label < N_CLASSES; ++label)
            fill_cells(sums[k][label], row_totals + (row * N_CLASSES + label) * (ROW_PLANES + 1),
                       column_totals + (column * N_CLASSES + label) * N_STATES, table.n[label]);
        if (Screen::passes(table, cutoff, row_extra[row] + column_extra[column]))
            append(row, column, table, capacity, n_hits, pairs, tables);
    }
}
