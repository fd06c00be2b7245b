// Count a tile of pairs of variants, screen each table in registers, and append the few that pass.
// The passes are the two classes, of which the second starts at word `split`.

template <class Screen, int ROW_PLANES, int COLUMN_PLANES>
__global__ void __launch_bounds__(SIDE * SIDE, ROW_PLANES * COLUMN_PLANES == 4 ? 2 : 1)
screen_pairs(SCREEN_PARAMETERS) {
    const int first_row = row_start + blockIdx.y * TILE;
    const int first_column = column_start + blockIdx.x * TILE;
    // Leave if even the tile's first row meets none of its columns.
    if (after[first_row] - first >= first_column + TILE - 1) return;

    // Multiply every plane of the rows by every plane of the columns, one class at a time.
    Strip<AndPopcount::Word, ROW_PLANES> rows(row_planes, first_row, row_stop, n_words);
    Strip<AndPopcount::Word, COLUMN_PLANES> columns(column_planes, first_column, column_stop,
                                                    n_words);
    int products[N_CLASSES][SPAN][SPAN][ROW_PLANES][COLUMN_PLANES];
    multiply<AndPopcount>(rows, columns, 0, split, products[0]);
    multiply<AndPopcount>(rows, columns, split, n_words, products[1]);

    // Make the table of each of this thread's pairs, and screen it.
#pragma unroll
    for (int k = 0; k < SPAN * SPAN; ++k) {
        const int i = k / SPAN, row = first_row + threadIdx.y + i * SIDE;
        const int j = k % SPAN, column = first_column + threadIdx.x + j * SIDE;
        if (row >= row_stop || column >= column_stop || after[row] - first >= column) continue;

        Table<9> table;
#pragma unroll
        for (int label = 0; label < N_CLASSES; ++label)
            fill_cells(products[label][i][j], row_totals + (row * N_CLASSES + label) * N_STATES,
                       column_totals + (column * N_CLASSES + label) * N_STATES, table.n[label]);
        if (Screen::passes(table, cutoff, row_extra[row] + column_extra[column]))
            append(row, column, table, capacity, n_hits, pairs, tables);
    }
}
